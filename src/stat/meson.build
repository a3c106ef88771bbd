engine_sources += files(
  'list.c',
  'metrics.c',
  'print.c',
  'stat.c',
  'tally.c',
)
