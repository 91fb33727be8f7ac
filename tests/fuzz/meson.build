if not get_option('fuzzers')
  subdir_done()
endif
assert(have_rank, 'The fuzzers need libkjt-rank')

fuzz = executable('fuzz', 'archive.c', 'arrow.c', 'delta.c', 'formats.c', 'fuzz.c', 'model.c', 'properties.c', 'ranker.c',
  'rows.c', 'sides.c', 'spec.c', 'tensors.c', 'times.c', 'vocabulary.c',
  dependencies: [kjt_rank_internal, stored_files],
  link_args: '-fsanitize=fuzzer',
)

# A short run from a fixed seed. It keeps the targets working; ./run fuzz is what finds faults.
fuzz_runs = {'delta': 300, 'arrow': 5000, 'bytes': 5000, 'description': 3000, 'model': 1000, 'rows': 1000, 'spec': 2000,
  'vocabulary': 2000, 'jsonl': 1000, 'libffm': 500, 'libsvm': 500, 'archive': 2000, 'sides': 2000, 'times': 5000,
  'ranker': 2000}
foreach target, runs : fuzz_runs
  test('fuzz-' + target, find_program('fuzz.sh'), args: [fuzz, target, '-seed=1', '-runs=@0@'.format(runs)],
    timeout: 900,
  )
endforeach
