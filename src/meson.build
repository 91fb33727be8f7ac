openmp = dependency('openmp', required: get_option('openmp'))
libm = cc.find_library('m')
# Compiled in, so only its header is needed.
xxhash = dependency('libxxhash', version: '>=0.8.0').partial_dependency(compile_args: true, includes: true)
utf8proc = dependency('libutf8proc')

version_scripts = {}
foreach name : ['libkjt', 'libkjt-io']
  version_scripts += {name: custom_target(
    input: name + '.map',
    output: name + '.version-script',
    depfile: name + '.version-script.d',
    command: [find_program('version_script.py'), meson.project_version(), '@INPUT@', '@OUTPUT@', '@DEPFILE@'],
  )}
endforeach

libkjt_sources = []
libkjt_objects = []
subdir('core')
subdir('text')
subdir('kernels')
subdir('jagged')
subdir('arrow')
subdir('embedding')
subdir('train')

libkjt_dependencies = [openmp, libm, xxhash, utf8proc, dependency('threads')]
libkjt = library('kjt', libkjt_sources,
  objects: libkjt_objects,
  c_args: coverage_args,
  include_directories: private_includes,
  dependencies: libkjt_dependencies,
  link_args: '-Wl,--version-script=' + version_scripts['libkjt'].full_path(),
  link_depends: version_scripts['libkjt'],
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
kjt_dep = declare_dependency(link_with: libkjt, include_directories: public_includes)
meson.override_dependency('kjt', kjt_dep)
pkgconfig.generate(libkjt,
  description: 'Keyed jagged tensors and embedding lookups',
  libraries_private: openmp.found() ? ['-fopenmp', stay_loaded] : [],
)

# For our own programs and tests, which use more than the shared library exports.
kjt_internal = declare_dependency(
  link_with: static_library('kjt-internal', objects: libkjt.extract_all_objects(recursive: true)),
  include_directories: private_includes,
  dependencies: libkjt_dependencies,
)

libkjt_io_dependencies = [
  dependency('jansson', version: '>=2.13', required: get_option('io')),
  dependency('zlib', required: get_option('io')),
  dependency('libzstd', version: '>=1.4', required: get_option('io')),
  dependency('liblzma', required: get_option('io')),
  cc.find_library('bz2', has_headers: 'bzlib.h', required: get_option('io')),
  dependency('iconv', required: get_option('io')),
  dependency('dl', required: get_option('io')),
  libm,
  utf8proc,
  xxhash,
]
have_io = true
foreach dependency : libkjt_io_dependencies
  have_io = have_io and dependency.found()
endforeach

have_parquet = false
parquet_files = []
if have_io
  libkjt_io_sources = []
  subdir('files')
  subdir('spec')
  subdir('rows')
  subdir('model')

  libkjt_io = library('kjt-io', libkjt_io_sources,
    c_args: coverage_args + input_format_list,
    include_directories: private_includes,
    dependencies: libkjt_io_dependencies,
    link_with: libkjt,
    link_args: '-Wl,--version-script=' + version_scripts['libkjt-io'].full_path(),
    link_depends: version_scripts['libkjt-io'],
    install_rpath: '$ORIGIN',
    version: meson.project_version(),
    soversion: soversion,
    install: true,
  )
  kjt_io_dep = declare_dependency(link_with: libkjt_io, dependencies: kjt_dep)
  meson.override_dependency('kjt-io', kjt_io_dep)
  pkgconfig.generate(libkjt_io,
    description: 'Specs, logs and model files for kjt',
    requires: libkjt,
  )

  kjt_io_internal = declare_dependency(
    link_with: static_library('kjt-io-internal', objects: libkjt_io.extract_all_objects(recursive: true)),
    compile_args: input_format_list,
    dependencies: [kjt_internal, libkjt_io_dependencies],
  )
endif

subdir('rank')
subdir('shard')
subdir('cli')
subdir('python')
