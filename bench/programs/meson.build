# The suite that needs one of these builds it.
executable('print_records', 'print_records.c',
  include_directories: '../../tests/unit',
  dependencies: engine,
  link_with: corpus,
  link_args: '-ltraceevent',
  build_by_default: false)
