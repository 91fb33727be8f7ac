if have_io
  delta_support = files('../model/models.c', 'chain.c')
  soak_length = declare_dependency(compile_args: '-DSANITIZED=@0@'.format(sanitized.to_int()))
  suites += {
    'delta': [[delta_support, files('test_deltas.c', 'test_live.c', 'test_memory.c', 'test_refusals.c')], [kjt_io_internal, stored_files]],
    'soak': [[delta_support, files('test_soak.c')], [kjt_io_internal, soak_length]],
  }
endif
