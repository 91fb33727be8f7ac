jemalloc = dependency('jemalloc', required: get_option('program'))

# The linker would drop jemalloc if nothing called it by name. The sanitizers bring their own malloc.
program_allocator = []
if jemalloc.found() and not sanitized
  program_allocator = declare_dependency(link_args: [
    '-L' + jemalloc.get_variable('libdir'),
    '-Wl,--push-state,--no-as-needed,-ljemalloc,--pop-state',
  ])
endif

have_program = get_option('program').require(have_io and jemalloc.found(),
  error_message: 'the program needs libkjt-io').allowed()
if not have_program
  subdir_done()
endif

# What any program with commands shares.
cli_frame = declare_dependency(
  link_with: static_library('cli',
    'command.c', 'embedder.c', 'faults.c', 'input.c', 'messages.c', 'npy.c', 'options.c', 'paths.c', 'progress.c',
    'signals.c',
    dependencies: kjt_io_internal,
  ),
  dependencies: [kjt_io_internal, program_allocator],
)

rank_commands = declare_dependency(sources: 'without_rank.c')
if have_rank
  rank_commands = declare_dependency(
    sources: ['epochs.c', 'eval.c', 'network.c', 'predict.c', 'scoring.c', 'spool.c', 'train.c'],
    dependencies: kjt_rank_internal,
  )
endif

kjt_program = executable('kjt',
  'apply.c',
  'batch.c',
  'diff.c',
  'embed.c',
  'init.c',
  'inspect.c',
  'main.c',
  'quantize.c',
  'spec.c',
  'tensors.c',
  'verify.c',
  dependencies: [cli_frame, rank_commands],
  install: true,
)

if have_mpi
  kjt_shard_program = executable('kjt-shard', 'shard/embed.c', 'shard/main.c', 'shard/plan.c',
    dependencies: [cli_frame, kjt_mpi_internal],
    install: true,
  )
endif
