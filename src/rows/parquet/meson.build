# Apache's libraries come from pyarrow's wheel. They are copied beside the module, so that it needs no Python
# to run, and does not care which pyarrow a process has.
pyarrow_major = '27'
parquet_folder = 'kjt-parquet'

parquet_option = get_option('parquet')
pyarrow = get_option('pyarrow')
if pyarrow == '' and parquet_option.allowed()
  its_python = import('python').find_installation(required: false)
  if its_python.found()
    pyarrow = run_command(its_python, '-c',
      'import importlib.util as u; print(u.find_spec("pyarrow").submodule_search_locations[0])',
      check: false,
    ).stdout().strip()
  endif
endif

arrow_libraries = ['libarrow.so.@0@00'.format(pyarrow_major), 'libparquet.so.@0@00'.format(pyarrow_major)]
parquet_option = parquet_option.require(pyarrow != '' and import('fs').exists(pyarrow / arrow_libraries[1]),
  error_message: 'install pyarrow @0@, or name its folder with -Dpyarrow'.format(pyarrow_major),
)
have_parquet = add_languages('cpp', required: parquet_option, native: false)

parquet_install = {'install': true, 'install_dir': get_option('libdir') / parquet_folder, 'install_tag': 'runtime'}
if get_option('wheel')
  package_folder = import('python').find_installation(pure: false).get_install_dir(subdir: 'kjt' / parquet_folder)
  parquet_install += {'install_dir': package_folder, 'install_tag': 'python-runtime'}
endif
if have_parquet
  foreach name : arrow_libraries
    parquet_files += custom_target(name,
      input: pyarrow / name,
      output: name,
      command: ['cp', '@INPUT@', '@OUTPUT@'],
      kwargs: parquet_install,
    )
  endforeach
  foreach name : ['LICENSE.txt', 'NOTICE.txt']
    notice = '@0@-@1@.0.0.dist-info/licenses/@2@'.format(pyarrow, pyarrow_major, name)
    if import('fs').exists(notice)
      install_data(notice, install_dir: parquet_install['install_dir'], install_tag: parquet_install['install_tag'])
    endif
  endforeach
  module_map = meson.current_source_dir() / 'module.map'
  parquet_files += shared_module('kjt-parquet', 'module.cc',
    cpp_args: ['-isystem', pyarrow / 'include', '-DKJT_VERSION="@0@"'.format(meson.project_version())],
    include_directories: private_includes,
    dependencies: dependency('threads'),
    link_args: [
      parquet_files[1].full_path(), parquet_files[0].full_path(),
      '-Wl,--version-script=' + module_map, stay_loaded,
    ],
    link_depends: [parquet_files, module_map],
    # It only calls into Apache's libraries, whose headers are slow to optimise and which no sanitizer sees into.
    override_options: ['cpp_std=c++20', 'optimization=1', 'b_sanitize=none'],
    kwargs: parquet_install,
  )
endif

places = configuration_data()
places.set10('KJTI_HAVE_PARQUET', have_parquet)
foreach name, text : {
  'KJTI_PARQUET_FILE': 'libkjt-parquet.so',
  'KJTI_PARQUET_LIBRARY': arrow_libraries[1],
  'KJTI_PARQUET_FOLDER': parquet_folder,
  'KJTI_PARQUET_FROM_PROGRAM': '..' / get_option('libdir') / parquet_folder,
  'KJTI_LIBRARY_FOLDER': get_option('prefix') / get_option('libdir'),
  'KJTI_BUILD_ROOT': meson.global_build_root(),
  'KJTI_PARQUET_IN_BUILD': '.' + meson.current_build_dir().split(meson.global_build_root())[-1],
}
  places.set_quoted(name, text)
endforeach
libkjt_io_sources += [files('loader.c'), configure_file(output: 'places.h', configuration: places)]
