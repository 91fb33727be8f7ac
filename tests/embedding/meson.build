suites += {'embedding': [files(
  'test_ebc.c',
  'test_ec.c',
  'test_functional.c',
  'test_id_map.c',
  'test_quantise.c',
  'test_table.c',
  'test_vocabulary.c',
), []]}
