libkjt_io_sources += files(
  'arrow_rows.c',
  'encoder.c',
  'header.c',
  'input.c',
  'layout.c',
  'pieces.c',
  'profile.c',
  'propose.c',
  'reader.c',
  'request.c',
  'row.c',
  'splitter.c',
)
