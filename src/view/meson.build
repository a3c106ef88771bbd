engine_sources += files(
  'archive.c',
  'flame.c',
  'flame_folded.c',
  'flame_html.c',
  'flame_profile.c',
  'flame_svg.c',
  'pprof.c',
  'tar.c',
)
subdir('flame_page')
