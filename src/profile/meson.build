engine_sources += files(
  'call_tree.c',
  'profile.c',
  'recent.c',
  'wall.c',
  'weights.c',
)
