if have_io
  suites += {'files': [files('test_decompression.c', 'test_destination.c', 'test_guest.c', 'test_mapping.c', 'test_sink.c'),
    [kjt_io_internal, declare_dependency(compile_args: '-DSEEDS="@0@/../fuzz/seeds/archive/"'.format(meson.current_source_dir()))]]}
endif
