engine_sources += files(
  'tracefs.c',
)
