cli_sources += files(
  'help.c',
  'input.c',
  'main.c',
  'messages.c',
  'options.c',
)
