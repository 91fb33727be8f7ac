suites += {'kernels': [files('guards.c', 'reference.c', 'test_half.c', 'test_kernels.c', 'test_sums.c', 'test_tiles.c'), []]}
