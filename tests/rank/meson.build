if have_rank
  suites += {'rank': [
    files(
      'test_matrix.c',
    ),
    kjt_rank_internal,
  ]}
  suites += {'ranker': [files('shop.c', 'test_ranker.c', 'test_ranker_files.c'), [kjt_rank_internal, reading_support]]}
endif
