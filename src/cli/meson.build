cli_sources += files(
  'archive.c',
  'export.c',
  'flame.c',
  'help.c',
  'input.c',
  'list.c',
  'main.c',
  'messages.c',
  'options.c',
  'stat.c',
  'profile_input.c',
  'result_file.c',
)
