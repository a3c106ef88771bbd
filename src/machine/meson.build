engine_sources += files(
  'diagnosis.c',
  'dso.c',
  'filter.c',
  'kernel_names.c',
  'machine.c',
  'maps.c',
  'mmap.c',
  'names.c',
  'preload.c',
  'session.c',
  'stack.c',
  'tasks.c',
)
