libkjt_sources += files('ids.c', 'lists.c', 'missing.c', 'numbers.c', 'times.c', 'tokens.c')
