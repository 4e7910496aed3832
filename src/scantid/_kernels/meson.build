modules = ['isa', 'tiles', 'likelihood', 'moments', 'trellis', 'equalizer']
directives = ['boundscheck=False', 'wraparound=False', 'initializedcheck=False', 'cdivision=True']

foreach name : modules
  py.extension_module(
    name,
    name + '.pyx',
    cython_args: ['-3', '-I', meson.project_source_root() / 'src', '-X', ','.join(directives)],
    include_directories: csrc_headers,
    link_with: name == 'isa' ? [csrc] : [],
    override_options: ['optimization=2'],
    limited_api: '3.11',
    install: true,
    subdir: 'scantid/_kernels',
  )
  py.install_sources(name + '.pyi', subdir: 'scantid/_kernels')
endforeach
py.install_sources('__init__.py', subdir: 'scantid/_kernels')
