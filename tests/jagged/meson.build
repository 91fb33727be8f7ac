suites += {'jagged': [files(
  'test_builder.c',
  'test_bytes.c',
  'test_create.c',
  'test_dedup.c',
  'test_dense.c',
  'test_keyed.c',
  'test_reshape.c',
  'test_scale.c',
  'test_transform.c',
), declare_dependency(compile_args: '-DSTORED="@0@/stored/"'.format(meson.current_source_dir()))]}
