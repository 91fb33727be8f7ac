# It tries all that a full release installs. Sanitized libraries would need their runtime in every program.
if have_program and get_option('default_library') == 'both' and not sanitized
  pytest_suites += {'install': {
    'env': {
      'KJT_BUILD': meson.global_build_root(),
      'KJT_CC': ' '.join(cc.cmd_array()),
      'KJT_MPI': have_mpi.to_string(),
      'KJT_RANK': have_rank.to_string(),
    },
    'depends': [
      kjt_program,
      libkjt.get_shared_lib(), libkjt.get_static_lib(),
      libkjt_io.get_shared_lib(), libkjt_io.get_static_lib(),
    ] + (have_rank ? [libkjt_rank.get_shared_lib(), libkjt_rank.get_static_lib()] : [])
      + (have_mpi ? [kjt_shard_program, libkjt_mpi.get_shared_lib(), libkjt_mpi.get_static_lib()] : []),
  }}
endif
