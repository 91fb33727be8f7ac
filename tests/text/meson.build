suites += {'text': [files('test_ids.c'), []]}
