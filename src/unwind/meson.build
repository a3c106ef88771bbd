engine_sources += files(
  'cfi.c',
  'cfi_entry.c',
  'expression.c',
  'idioms.c',
  'registers.c',
  'rule.c',
  'walk.c',
)
