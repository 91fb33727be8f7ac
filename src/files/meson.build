libkjt_io_sources += files('destination.c', 'mapping.c', 'parts.c', 'signatures.c', 'sink.c', 'source.c', 'stored.c', 'waiting.c')
