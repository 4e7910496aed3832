project(
  'scantid', 'c', 'cython',
  version: '0.1.0.dev0',
  meson_version: '>=1.4',
  default_options: ['c_std=c11', 'buildtype=release'],
)

py = import('python').find_installation(pure: false)
subdir('csrc')

checked = get_option('b_sanitize').contains('address')
directives = 'boundscheck=@0@,initializedcheck=@0@,wraparound=False,cdivision=True'.format(checked ? 'True' : 'False')
cython_module = {
  'cython_args': ['-I', meson.project_source_root() / 'src', '-X', directives],
  'include_directories': csrc_headers,
  'override_options': ['optimization=2'],
  'limited_api': '3.11',
  'install': true,
}
subdir('src/scantid/_kernels')
py.extension_module('kernels', 'src/scantid/kernels.pyx', subdir: 'scantid', kwargs: cython_module)

caches = run_command(
  py, '-c', 'import glob; print(*glob.glob("**/__pycache__", root_dir="src/scantid", recursive=True))',
  check: true,
).stdout().split()
install_subdir(
  'src/scantid',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels', caches],
  exclude_files: ['kernels.pyx'],
  install_tag: 'python-runtime',
)
