engine_sources += files(
  'event.c',
  'framing.c',
  'header.c',
  'order.c',
  'reader.c',
  'record.c',
  'recording.c',
  'sample.c',
  'source.c',
  'stream.c',
  'window.c',
)
