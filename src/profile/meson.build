engine_sources += files(
  'call_tree.c',
  'profile.c',
  'wall.c',
  'weights.c',
)
