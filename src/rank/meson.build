have_rank = get_option('rank').require(have_io, error_message: 'libkjt-rank needs libkjt-io').allowed()
if not have_rank
  subdir_done()
endif

# LIBXSMM 1 is for x86-64 alone, and version 2 has other calls.
xsmm = []
if host_machine.cpu_family() == 'x86_64'
  generator = cc.find_library('xsmmgen', required: get_option('xsmm'))
  if generator.found() and cc.has_header_symbol('libxsmm_generator.h', 'libxsmm_sgemm_descriptor_init',
    required: get_option('xsmm'),
  )
    xsmm = [generator, declare_dependency(compile_args: '-DKJTI_HAVE_XSMM')]
  elif get_option('xsmm').auto()
    warning('Without LIBXSMM 1 (libxsmm-dev), deep networks are several times slower')
  endif
endif

libkjt_rank_sources = files(
  'best.c',
  'couples.c',
  'fit.c',
  'fit/admission.c',
  'fit/arrivals.c',
  'fit/coupling.c',
  'fit/deck.c',
  'fit/epochs.c',
  'fit/leaks.c',
  'fit/log.c',
  'fit/recipes.c',
  'fit/resuming.c',
  'fit/search.c',
  'fit/start.c',
  'fit/trainer.c',
  'fit/wishes.c',
  'layers.c',
  'matrix.c',
  'metrics.c',
  'network.c',
  'pass.c',
  'ranker.c',
  'scoring.c',
  'served.c',
  'stored.c',
  'support.c',
  'terms.c',
  'tiles.c',
  'torchrec.c',
)
libkjt_rank_dependencies = [xsmm, dependency('jansson'), libm, xxhash]

libkjt_rank = library('kjt-rank', libkjt_rank_sources,
  include_directories: private_includes,
  c_args: coverage_args,
  dependencies: libkjt_rank_dependencies,
  link_with: [libkjt, libkjt_io],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libkjt-rank.map',
  link_depends: 'libkjt-rank.map',
  install_rpath: '$ORIGIN',
  version: meson.project_version(),
  soversion: soversion,
  install: true,
)
kjt_rank_dep = declare_dependency(link_with: libkjt_rank, dependencies: kjt_io_dep)
meson.override_dependency('kjt-rank', kjt_rank_dep)
pkgconfig.generate(libkjt_rank,
  description: 'Training, evaluating and serving rankers, for kjt',
  libraries: libkjt_io,
)

kjt_rank_internal = declare_dependency(
  link_with: static_library('kjt-rank-internal', objects: libkjt_rank.extract_all_objects(recursive: true)),
  dependencies: [kjt_io_internal, libkjt_rank_dependencies],
)
