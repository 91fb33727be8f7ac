# Only these objects get the wide instructions, and only a CPU that has them reaches their code.
kernel_sets = {'scalar': [['scalar.c', 'train.c'], []]}
if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mf16c']
  kernel_sets += {
    'scalar-fma': ['scalar.c', avx2_flags + ['-DKERNELS=kjti_scalar_fma_kernels', '-DMOST_VECTORS=3']],
    'sse': ['sse.c', avx2_flags],
    'avx2': [['avx2.c', 'train.c'], avx2_flags + ['-DTRAIN_KERNELS=kjti_avx2_train_kernels']],
    'avx512': [['avx512.c', 'train.c'], avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-DTRAIN_KERNELS=kjti_avx512_train_kernels']],
  }
elif host_machine.cpu_family() == 'aarch64'
  kernel_sets += {'neon': ['neon.c', []]}
endif

# Nothing reads the exception flags, and keeping them exact stops loops with a comparison being vectorised.
kernel_flags = ['-fno-trapping-math']

# The sanitizers check the loops that ship, which only an optimiser makes. These flags keep that to minutes.
kernel_options = []
unchecked_offsets = []
if get_option('b_sanitize') == 'thread'
  kernel_options = ['optimization=0'] # a race does not depend on which loop runs
elif sanitized
  kernel_options = ['optimization=2', 'debug=false']
  kernel_flags += '-g1'
  if cc.get_id() == 'clang'
    kernel_flags += ['-mllvm', '-asan-instrumentation-with-call-threshold=0']
  endif
  # This check keeps a block in memory, so its loop is not specialised. The scalar set has it for them all.
  unchecked_offsets = ['-fno-sanitize=pointer-overflow']
endif

foreach name, set : kernel_sets
  libkjt_objects += static_library('kernels-' + name, set[0],
    c_args: set[1] + kernel_flags + (name == 'scalar' ? [] : unchecked_offsets),
    override_options: kernel_options,
    include_directories: private_includes,
    pic: true,
  ).extract_all_objects(recursive: false)
endforeach
