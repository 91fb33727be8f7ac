suites += {'arrow': [files('test_arrow.c'), []]}
