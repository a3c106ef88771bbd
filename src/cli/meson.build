cli_sources += files(
  'help.c',
  'main.c',
  'messages.c',
  'options.c',
)
