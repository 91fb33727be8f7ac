if not have_mpi
  subdir_done()
endif

test('plan', executable('test-plan', 'test_plan.c', dependencies: [test_support, kjt_mpi_internal]))

mpirun = find_program('mpirun.sh')
on_ranks = executable('test-shard',
  'ranks.c', 'test_failures.c', 'test_lookups.c', 'test_training.c', 'test_vocabularies.c', 'training.c',
  dependencies: [test_support, kjt_mpi_internal],
  link_args: '-Wl,--wrap=_ck_assert_failed',
)
# Ranks wait for each other by yielding, and lose a whole time slice to any other work on their core.
# Sanitizers get one job: three ranks cut every table unevenly.
foreach ranks : sanitized ? ['3'] : ['1', '2', '3', '4']
  test('shard-' + ranks, mpirun, args: [ranks, on_ranks], timeout: 900, is_parallel: false)
endforeach

if have_program
  train_once = executable('train-once', 'train_once.c', dependencies: kjt_mpi_dep)
  pytest_suites += {'shard': {
    'env': {
      'KJT_PROGRAM': kjt_program.full_path(),
      'KJT_SHARD_PROGRAM': kjt_shard_program.full_path(),
      'KJT_TRAIN_ONCE': train_once.full_path(),
      'KJT_SANITIZED': sanitized.to_string(),
    },
    'depends': [kjt_program, kjt_shard_program, train_once],
    'is_parallel': false,
  }}
endif
