libkjt_sources += files('calendar.c', 'ids.c', 'lists.c', 'missing.c', 'numbers.c', 'spelling.c', 'times.c', 'tokens.c')
