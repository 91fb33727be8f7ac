python_sources = [
  '__init__.py',
  '_autograd.py',
  '_batch.py',
  '_batch_parts.py',
  '_clipping.py',
  '_errors.py',
  '_functional.py',
  '_holder.py',
  '_jagged.py',
  '_jagged_parts.py',
  '_keyed.py',
  '_lookup_operator.py',
  '_operators.py',
  '_optimizer.py',
  '_pytrees.py',
  '_registry.py',
  '_releases.py',
  '_tables.py',
  '_text.py',
  '_tracing.py',
]
python.install_sources(python_sources, subdir: 'kjt/torch')
foreach source : python_sources
  python_package += import('fs').copyfile(source)
endforeach
subdir('modules')
subdir('sparse')
