libkjt_mpi_sources = files(
  'admit.c',
  'backward.c',
  'comm.c',
  'compare.c',
  'create.c',
  'exchange.c',
  'forward.c',
  'layer.c',
  'load.c',
  'pack.c',
  'plan.c',
  'plan_create.c',
  'plan_print.c',
  'planner.c',
  'save.c',
  'serve.c',
  'sharded.c',
  'step.c',
)

# Debian gives the name mpi-c to whichever MPI is the default. Elsewhere, Meson asks mpicc.
want_mpi = get_option('mpi').require(have_io, error_message: 'libkjt-mpi needs libkjt-io')
mpi = dependency('mpi-c', 'ompi-c', 'mpich', required: want_mpi.disabled() ? want_mpi : false,
  include_type: 'system')
if not mpi.found()
  mpi = dependency('mpi', language: 'c', required: want_mpi, include_type: 'system')
endif
have_mpi = mpi.found()
if not have_mpi
  subdir_done()
endif

libkjt_mpi = library('kjt-mpi', libkjt_mpi_sources,
  include_directories: private_includes,
  dependencies: [mpi, libkjt_io_dependencies],
  link_with: [libkjt, libkjt_io],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libkjt-mpi.map',
  link_depends: 'libkjt-mpi.map',
  install_rpath: '$ORIGIN',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
kjt_mpi_dep = declare_dependency(link_with: libkjt_mpi, dependencies: [kjt_io_dep, mpi])
meson.override_dependency('kjt-mpi', kjt_mpi_dep)
pkgconfig.generate(libkjt_mpi,
  description: 'Embedding tables sharded over MPI, for kjt',
  libraries: [libkjt_io, mpi],
  # In C++, mpi.h would otherwise need MPI's C++ library.
  extra_cflags: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'],
)

kjt_mpi_internal = declare_dependency(
  link_with: static_library('kjt-mpi-internal', objects: libkjt_mpi.extract_all_objects(recursive: true)),
  dependencies: [kjt_io_internal, mpi],
)
