suites += {'core': [files('test_core.c', 'test_crowding.c', 'test_machine.c', 'test_regions.c', 'test_slabs.c', 'test_types.c'), []]}
