engine_sources += files(
  'event.c',
  'record.c',
  'recording.c',
  'sample.c',
)
