engine_sources += files(
  'aggregate.c',
  'program.c',
  'source.c',
)
