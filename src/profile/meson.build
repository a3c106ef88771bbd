engine_sources += files(
  'profile.c',
)
