project('sonde', 'c',
  version: '0.1.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSONDE_VERSION="@0@"'.format(meson.project_version()),
  '-Wmissing-prototypes', '-Wshadow', '-Wvla', '-Wformat-security',
  language: 'c')

includes = include_directories('include', 'src')
dependencies = [
  dependency('threads'),
  dependency('libzstd'),
  dependency('zlib'),
  dependency('liblzma'),
  dependency('libdeflate'),
  cc.find_library('iberty'),
  cc.find_library('m'),
]

cc.has_header('dwarf.h', required: true) # from elfutils, for its constants alone

# Each folder adds its files to one of these lists.
engine_sources = []
cli_sources = []
subdir('src')

engine = declare_dependency(
  link_with: static_library('sonde-engine', engine_sources,
    include_directories: includes,
    dependencies: dependencies,
    gnu_symbol_visibility: 'hidden'),
  include_directories: includes,
  dependencies: dependencies)

sonde = executable('sonde', cli_sources, dependencies: engine, install: true)

subdir('tests/unit')
subdir('tests/drivers')
subdir('tests/fuzz')
subdir('bench/programs')
