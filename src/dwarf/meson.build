engine_sources += files(
  'abbrev.c',
  'die.c',
  'functions.c',
  'line_header.c',
  'lines.c',
  'lookup.c',
  'range_map.c',
  'ranges.c',
  'split.c',
  'unit.c',
  'unit_map.c',
)
