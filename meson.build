project('kjt', 'c',
  version: '0.2.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release', 'default_library=both'],
)

cc = meson.get_compiler('c')
pkgconfig = import('pkgconfig')
soversion = 0

if cc.sizeof('void *') != 8 or host_machine.endian() != 'little'
  error('kjt needs a 64-bit little-endian machine')
endif

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DKJT_VERSION="@0@"'.format(meson.project_version()),
  # Results keep their bits on every instruction set only if the compiler fuses nothing by itself.
  '-ffp-contract=off',
  cc.get_supported_arguments(
    '-fno-math-errno', '-fno-semantic-interposition',
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-Wno-format-truncation', '-Wno-missing-field-initializers',
  ),
  language: 'c',
)

# OpenMP's threads outlive a call, so dlclose must leave our libraries in place, and with them OpenMP.
stay_loaded = '-Wl,-z,nodelete'
add_project_link_arguments(stay_loaded, language: 'c')

sanitized = get_option('b_sanitize') != 'none'
if sanitized
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
endif
# Guides libFuzzer. Kernels and tests do without, since it slows them and their branches parse nothing.
coverage_args = get_option('fuzzers') ? ['-fsanitize=fuzzer-no-link'] : []

public_includes = include_directories('include')
private_includes = include_directories('include', 'src')

subdir('src')
absent_headers = have_io ? [] : ['checkpoint.h', 'delta.h', 'io.h', 'live.h', 'model.h', 'propose.h', 'reader.h', 'request.h', 'spec.h']
absent_headers += have_rank ? [] : ['fit.h', 'rank.h', 'ranker.h']
absent_headers += have_mpi ? [] : ['plan.h', 'shard.h']
install_subdir('include/kjt', install_dir: get_option('includedir'), exclude_files: absent_headers)
if not meson.is_subproject()
  subdir('docs/examples')
  subdir('tests')
endif
