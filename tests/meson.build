check = dependency('check', version: '>=0.13', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

subdir('support')

# Each folder adds its suite: a name and [sources, dependencies].
suites = {}
subdir('core')
subdir('text')
subdir('kernels')
subdir('jagged')
subdir('arrow')
subdir('embedding')
subdir('train')
subdir('files')
subdir('spec')
subdir('rows')
subdir('model')
subdir('delta')
subdir('rank')
subdir('faults')
subdir('python')
subdir('examples')

subdir('bench')
subdir('fuzz')

foreach name, suite : suites
  test(name, executable('test-' + name, suite[0], dependencies: [test_support, suite[1]]),
    depends: parquet_files,
    timeout: 900,
  )
endforeach

# Fails to link if both libraries define a name. Otherwise libkjt-io would silently call its own.
if have_io
  shared_module('one-namespace',
    objects: [libkjt.extract_all_objects(recursive: true), libkjt_io.extract_all_objects(recursive: true)],
    dependencies: [libkjt_dependencies, libkjt_io_dependencies],
  )
endif

# Folders that pytest runs: a name, with the environment and the targets that it needs.
pytest_suites = {}
subdir('abi')
subdir('checks')
subdir('cli')
subdir('shard')
subdir('install')

foreach name, suite : pytest_suites
  # Debian's name comes first, since that one sees Debian's NumPy.
  pytest = find_program('pytest-3', 'pytest', required: get_option('tests'))
  if pytest.found()
    test(name, pytest,
      args: ['-q', '-rfEs', '-p', 'no:cacheprovider', meson.current_source_dir() / name],
      kwargs: suite,
      timeout: 900,
      priority: 1,
    )
  endif
endforeach
