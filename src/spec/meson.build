libkjt_io_sources += files('dialect.c', 'fields.c', 'inputs.c', 'json.c', 'parse.c', 'spec.c', 'tables.c')
