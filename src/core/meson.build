libkjt_sources += files(
  'arena.c',
  'array.c',
  'container.c',
  'cpu.c',
  'error.c',
  'memory.c',
  'names.c',
  'parallel.c',
  'printable.c',
  'printout.c',
  'team.c',
  'trim.c',
)
