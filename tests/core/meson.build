suites += {'core': [files('test_core.c', 'test_machine.c'), []]}
