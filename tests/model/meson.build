if have_io
  model_tests = files(
    'models.c',
    'test_bad_files.c',
    'test_checkpoint.c',
    'test_checksums.c',
    'test_dumps.c',
    'test_files.c',
    'test_manual.c',
    'test_model.c',
    'test_quantize.c',
    'test_record.c',
    'test_saving.c',
    'test_vocabularies.c',
  )
  stored_files = declare_dependency(compile_args: '-DSTORED="@0@/stored/"'.format(meson.current_source_dir()))
  suites += {'model': [model_tests, [kjt_io_internal, stored_files]]}
endif
