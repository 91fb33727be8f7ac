python_sources = [
  '__init__.py',
  '_positions.py',
  'embedding_configs.py',
  'embedding_modules.py',
  'feature_processor.py',
  'feature_processor_.py',
  'fp_embedding_modules.py',
  'regroup.py',
]
python.install_sources(python_sources, subdir: 'kjt/torch/modules')
foreach source : python_sources
  python_package += import('fs').copyfile(source)
endforeach
