libkjt_sources += files(
  'accumulate.c',
  'backward.c',
  'gradient.c',
  'kept.c',
  'long_sums.c',
  'optimizer.c',
  'position_gradient.c',
  'row_pass.c',
  'sort.c',
  'staging.c',
  'step.c',
  'weights_gradient.c',
)
