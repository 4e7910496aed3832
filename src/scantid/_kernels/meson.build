modules = ['isa', 'stacks', 'tiles', 'recursions', 'likelihood', 'probes', 'scores', 'moments', 'spectra', 'cumulants', 'trellis', 'equalizer', 'sync']

foreach name : modules
  py.extension_module(
    name,
    name + '.pyx',
    link_with: name == 'isa' ? [csrc] : [],
    subdir: 'scantid/_kernels',
    c_args: name in ['stacks', 'scores'] ? ['-O3'] : [],  # their own loops gain from vectors
    kwargs: cython_module,
  )
  py.install_sources(name + '.pyi', subdir: 'scantid/_kernels')
endforeach
py.install_sources('__init__.py', subdir: 'scantid/_kernels')
