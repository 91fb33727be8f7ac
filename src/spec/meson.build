libkjt_io_sources += files('fields.c', 'inputs.c', 'spec.c', 'tables.c')
