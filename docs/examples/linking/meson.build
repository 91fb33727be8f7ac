# Builds the README's example.c against an installed kjt, or else a checkout in subprojects/kjt.
# A subproject gets its parent's build type, and kjt is slow unless that optimises.
project('example', 'c', default_options: ['buildtype=release'])
kjt = dependency('kjt', version: '>=0.2', fallback: 'kjt',
  default_options: ['io=disabled', 'default_library=static'],
)
executable('example', 'example.c', dependencies: kjt)
