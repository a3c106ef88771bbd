setup_sources += files(
  'checks.c',
  'circumstances.c',
  'names.c',
  'report.c',
  'sampling.c',
  'tracing.c',
)
