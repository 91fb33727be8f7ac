python_sources = [
  '__init__.py',
  'jagged_tensor.py',
]
python.install_sources(python_sources, subdir: 'kjt/torch/sparse')
foreach source : python_sources
  python_package += import('fs').copyfile(source)
endforeach
