engine_sources += files(
  'evaluate.c',
  'interp.c',
  'keys.c',
  'store.c',
)
