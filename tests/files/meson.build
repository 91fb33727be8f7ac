if have_io
  suites += {'files': [files('test_destination.c', 'test_guest.c', 'test_mapping.c', 'test_sink.c'), kjt_io_internal]}
endif
