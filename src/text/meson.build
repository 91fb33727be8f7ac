libkjt_sources += files('ids.c', 'numbers.c')
