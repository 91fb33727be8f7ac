if not have_python
  subdir_done()
endif

python_env = environment({'PYTHONPATH': python_path, 'PYTHONDONTWRITEBYTECODE': '1'})
python_env.set('KJT_EXPECTED_VERSION', meson.project_version())
if sanitized
  # The interpreter was built without the sanitizers, and does not free everything when it ends.
  runtime = cc.get_id() == 'clang' ? 'libclang_rt.asan-@0@.so'.format(host_machine.cpu_family()) : 'libasan.so'
  python_env.set('LD_PRELOAD', run_command(cc.cmd_array(), '-print-file-name=' + runtime, check: true).stdout().strip())
  python_env.append('ASAN_OPTIONS', 'detect_leaks=0')
  python_env.set('PYTHONMALLOC', 'malloc')
endif

test('python', python,
  args: ['-m', 'pytest', '-q', '-Werror', '-Wignore:The global interpreter lock',
    '-p', 'no:cacheprovider', meson.current_source_dir()],
  env: python_env,
  depends: python_package,
  timeout: 900,
)
