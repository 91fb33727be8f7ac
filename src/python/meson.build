python_option = get_option('python').require(have_io, error_message: 'the Python package needs libkjt-io')
python = import('python').find_installation(required: python_option, pure: false)
python_headers = python.found() ? python.dependency(required: python_option, include_type: 'system') : python
have_python = python_headers.found()
if not have_python
  subdir_done()
endif

native_sources = files(
  'native/arrays.c',
  'native/blocks.c',
  'native/call.c',
  'native/descriptor.c',
  'native/exchange.c',
  'native/gradient.c',
  'native/lookup.c',
  'native/live.c',
  'native/model.c',
  'native/module.c',
  'native/propose.c',
  'native/reader.c',
  'native/reshape.c',
  'native/table.c',
  'native/tensor.c',
  'native/train.c',
  'native/transform.c',
  'native/vocabulary.c',
)
native_libraries = kjt_io_internal
if have_rank
  native_sources += files('native/fit.c', 'native/rank.c')
  native_libraries = [kjt_rank_internal, declare_dependency(compile_args: '-DKJTPY_HAVE_RANK')]
endif
native_exports = meson.current_source_dir() / 'native/exports.map'

# With this folder on PYTHONPATH, the package can be imported from the build.
python_path = meson.current_build_dir()
subdir('kjt')
