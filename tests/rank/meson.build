if have_rank
  suites += {'rank': [
    files(
      'test_deck.c',
      'test_fit.c',
      'test_fit_memory.c',
      'test_matrix.c',
    ),
    [kjt_rank_internal, reading_support],
  ]}
  executable('one_step', 'one_step.c', dependencies: kjt_rank_internal, include_directories: private_includes)
  suites += {'ranker': [files('shop.c', 'test_ranker.c', 'test_ranker_files.c', 'test_torchrec.c'), [kjt_rank_internal, reading_support]]}
endif
