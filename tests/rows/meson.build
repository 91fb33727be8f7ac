if have_io
  suites += {'rows': [files(
    'test_arrow_reader.c',
    'test_cells.c',
    'test_joins.c',
    'test_no_memory.c',
    'test_parquet.c',
    'test_pieces.c',
    'test_propose.c',
    'test_reader.c',
    'test_request.c',
    'test_splitter.c',
    'test_text_formats.c',
    'test_writers.c',
  ), [reading_support, declare_dependency(compile_args: [
    '-DSTORED="@0@/stored/"'.format(meson.current_source_dir()),
    '-DSEEDS="@0@/../fuzz/seeds/archive/"'.format(meson.current_source_dir()),
  ])]]}
endif
