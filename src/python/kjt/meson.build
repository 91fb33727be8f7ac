python_sources = [
  '__init__.py',
  '_arrays.py',
  '_arrow.py',
  '_batch.py',
  '_collections.py',
  '_collisions.py',
  '_configs.py',
  '_extras.py',
  '_files.py',
  '_live.py',
  '_foreign.py',
  '_fitting.py',
  '_functional.py',
  '_gradients.py',
  '_jagged.py',
  '_keyed.py',
  '_locks.py',
  '_lookups.py',
  '_native.pyi',
  '_proposing.py',
  '_ranking.py',
  '_reading.py',
  '_tables.py',
  '_torch_front.py',
  '_torchrec.py',
  '_torchrec_models.py',
  '_training.py',
  '_vocabularies.py',
  'py.typed',
  'transforms.py',
]
python.install_sources(python_sources, subdir: 'kjt')

# The libraries are linked in and hidden, so that they cannot clash with another copy in the process.
python_package = [python.extension_module('_native', native_sources,
  dependencies: [python_headers, native_libraries],
  link_args: '-Wl,--version-script=' + native_exports,
  link_depends: native_exports,
  subdir: 'kjt',
  install: true,
  install_tag: 'python-runtime',
)]
foreach source : python_sources
  python_package += import('fs').copyfile(source)
endforeach
subdir('torch')
python_package += parquet_files
alias_target('python', python_package)
