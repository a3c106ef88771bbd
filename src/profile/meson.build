engine_sources += files(
  'call_tree.c',
  'noise.c',
  'profile.c',
  'recent.c',
  'stand_ins.c',
  'wall.c',
  'weights.c',
)
