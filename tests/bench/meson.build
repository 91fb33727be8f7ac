# What ./run bench needs. It is built with the tests, so that it keeps compiling.
if not (have_python and have_program and have_rank)
  subdir_done()
endif

bench_parts = [
  python_package,
  kjt_program,
  shared_module('bench', 'floor.c', 'lookups.c', 'native.c', 'reshape.c', 'score.c',
    objects: libkjt.extract_all_objects(recursive: true),
    include_directories: private_includes,
    dependencies: [libkjt_dependencies, kjt_rank_internal],
    link_args: '-Wl,-Bsymbolic',
  ),
  executable('ingest-jemalloc', 'ingest.c', dependencies: [kjt_io_dep, program_allocator]),
  executable('ingest-glibc', 'ingest.c', dependencies: kjt_io_dep),
]

# The peers of a vocabulary.
if not sanitized and add_languages('cpp', required: false, native: false)
  abseil = dependency('absl_flat_hash_map', required: false)
  if abseil.found() and meson.get_compiler('cpp').has_header('boost/unordered/unordered_flat_map.hpp')
    bench_parts += shared_module('maps', 'maps.cc', dependencies: abseil, cpp_args: '-DNDEBUG')
  endif
endif
alias_target('bench', bench_parts)

# It asserts no time, but fails if C and Python disagree, or a workload no longer runs.
if not sanitized
  test('bench', python,
    args: [files('main.py'), '--quick', '--no-peers', '--output', meson.current_build_dir() / 'test'],
    env: {'PYTHONPATH': python_path, 'KJT_BUILD_DIR': meson.project_build_root()},
    depends: bench_parts,
    timeout: 900,
  )
endif
