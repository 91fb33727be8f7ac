libkjt_sources += files(
  'arena.c',
  'array.c',
  'cpu.c',
  'error.c',
  'memory.c',
  'names.c',
  'parallel.c',
  'printable.c',
  'printout.c',
)
