# Examples use only the public API, through the shared libraries. Each is also a test: run with no arguments,
# it must exit with 0. An entry is a name and its dependencies, and its source is NAME.c.
examples = {
  'position_weights': [kjt_dep],
  'rank': [kjt_dep],
  'serve': [kjt_dep, dependency('threads')],
  'vocabulary': [kjt_dep],
}

if have_io
  click_log = declare_dependency(
    link_with: static_library('click-log', 'click_log.c'),
    include_directories: '.',
    dependencies: libm,
  )
  examples += {
    'live_updates': [kjt_io_dep, dependency('threads')],
    'pipeline': [kjt_io_dep],
    'swap_models': [kjt_io_dep, dependency('threads')],
    'train_fm': [kjt_io_dep, click_log],
  }
endif

if have_rank
  examples += {
    'demo': [kjt_rank_dep, click_log],
    'serve_ranker': [kjt_rank_dep, dependency('threads')],
  }
endif

example_programs = {}
foreach name, dependencies : examples
  program = executable(name, name + '.c', dependencies: [dependencies, program_allocator])
  example_programs += {name: program}
  test('example-' + name, program, timeout: 300)
endforeach
