if have_io
  test('program-0.1', executable('program_0_1', 'program_0_1.c', dependencies: kjt_io_dep),
    workdir: meson.current_build_dir(),
  )
endif

# Only all three libraries show which private symbols are used. Sanitized ones would need their runtime to load.
if have_mpi and get_option('default_library') == 'both' and not sanitized
  pytest_suites += {'abi': {
    'env': {
      'KJT_BUILD': meson.project_build_root(),
      'KJT_CC': ' '.join(cc.cmd_array()),
      'KJT_EXPECTED_VERSION': meson.project_version(),
    },
    'depends': [
      libkjt.get_shared_lib(), libkjt.get_static_lib(),
      libkjt_io.get_shared_lib(), libkjt_io.get_static_lib(),
      libkjt_mpi.get_shared_lib(),
    ],
  }}
endif
