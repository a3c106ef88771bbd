engine_sources += files(
  'emit.c',
)
