libkjt_io_sources += files(
  'columns.c',
  'dialect.c',
  'fields.c',
  'inputs.c',
  'joins.c',
  'json.c',
  'parse.c',
  'sides.c',
  'spec.c',
  'tables.c',
)
