if have_program
  faulty_disk = shared_module('faulty-disk', 'faulty_disk.c', override_options: 'b_sanitize=none')
  demo = have_rank ? [example_programs['demo']] : []
  pytest_suites += {'cli': {
    'env': {
      'KJT_PROGRAM': kjt_program.full_path(),
      'KJT_DEMO': have_rank ? demo[0].full_path() : '',
      'KJT_HAS_RANK': have_rank.to_string(),
      'KJT_FAULTY_DISK': faulty_disk.full_path(),
      'KJT_SANITIZED': sanitized.to_string(),
    },
    'depends': [kjt_program, faulty_disk] + demo,
  }}
endif
