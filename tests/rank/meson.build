if have_rank
  suites += {'rank': [
    files(
      'test_matrix.c',
    ),
    kjt_rank_internal,
  ]}
endif
