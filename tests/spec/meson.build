if have_io
  suites += {'spec': [files('test_spec.c'), reading_support]}
endif
