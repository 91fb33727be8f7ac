libkjt_sources += files('export.c', 'import.c', 'open.c', 'read.c')
