libkjt_io_sources += files(
  'codecs.c',
  'decompressor.c',
  'destination.c',
  'mapping.c',
  'parts.c',
  'signatures.c',
  'sink.c',
  'source.c',
  'stored.c',
  'waiting.c',
  'zip.c',
  'zip_directory.c',
)
