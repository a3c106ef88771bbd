engine_sources += files(
  'format.c',
  'scalars.c',
)
