libkjt_io_sources = files(
  'arrow_rows.c',
  'checkpoint.c',
  'checkpoint_settings.c',
  'destination.c',
  'encoder.c',
  'fields.c',
  'header.c',
  'input.c',
  'layout.c',
  'mapping.c',
  'model.c',
  'model_create.c',
  'model_load.c',
  'model_match.c',
  'model_print.c',
  'model_quantize.c',
  'model_record.c',
  'model_save.c',
  'model_verify.c',
  'output.c',
  'pieces.c',
  'pool.c',
  'profile.c',
  'propose.c',
  'reader.c',
  'request.c',
  'row.c',
  'safetensors.c',
  'safetensors_write.c',
  'source.c',
  'spec.c',
  'spec_inputs.c',
  'spec_model.c',
  'splitter.c',
)

libkjt_io_dependencies = [
  dependency('jansson', version: '>=2.13', required: get_option('io')),
  cc.find_library('csv', has_headers: 'csv.h', required: get_option('io')),
  dependency('zlib', required: get_option('io')),
  dependency('iconv', required: get_option('io')),
  libm,
  xxhash,
]
have_io = true
foreach dependency : libkjt_io_dependencies
  have_io = have_io and dependency.found()
endforeach
if not have_io
  subdir_done()
endif

libkjt_io = library('kjt-io', libkjt_io_sources,
  c_args: coverage_args,
  include_directories: private_includes,
  dependencies: libkjt_io_dependencies,
  link_with: libkjt,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libkjt-io.map',
  link_depends: 'libkjt-io.map',
  install_rpath: '$ORIGIN',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
kjt_io_dep = declare_dependency(link_with: libkjt_io, dependencies: kjt_dep)
meson.override_dependency('kjt-io', kjt_io_dep)
pkgconfig.generate(libkjt_io,
  description: 'Specs, delimited files and model files for kjt',
  requires: libkjt,
)

kjt_io_internal = declare_dependency(
  link_with: static_library('kjt-io-internal', objects: libkjt_io.extract_all_objects(recursive: true)),
  dependencies: [kjt_internal, libkjt_io_dependencies],
)
