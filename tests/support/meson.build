test_includes = include_directories('..')
test_support = declare_dependency(
  link_with: static_library('test-support', 'arrow.c', 'batches.c', 'folder.c', 'tables.c', 'test.c',
    include_directories: test_includes,
    dependencies: [check, kjt_internal],
  ),
  include_directories: test_includes,
  dependencies: [check, kjt_internal],
)

if have_io
  reading_support = declare_dependency(
    link_with: static_library('reading-support', 'reading.c', dependencies: [test_support, kjt_io_internal]),
    dependencies: kjt_io_internal,
  )
endif
