engine_sources += files(
  'attributes.c',
  'collector.c',
  'existing_kernel.c',
  'existing_tasks.c',
  'files.c',
  'host.c',
  'output.c',
  'pipeline.c',
  'queue.c',
  'record.c',
  'setup.c',
)
