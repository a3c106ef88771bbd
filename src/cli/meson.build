cli_sources += files(
  'help.c',
  'input.c',
  'list.c',
  'main.c',
  'messages.c',
  'options.c',
  'stat.c',
)
