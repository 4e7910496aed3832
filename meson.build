project(
  'scantid', 'c', 'cython',
  version: '0.1.0.dev0',
  meson_version: '>=1.4',
  default_options: ['c_std=c11', 'buildtype=release'],
)

py = import('python').find_installation(pure: false)
subdir('csrc')
subdir('src/scantid/_kernels')

install_subdir(
  'src/scantid',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels'],
  install_tag: 'python-runtime',
)
