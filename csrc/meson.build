instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mfma', '-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mprefer-vector-width=512'],
  }
endif

# GCC interleaves independent chains of a long loop body only when told to.
scheduling = meson.get_compiler('c').get_id() == 'gcc' ? ['-fschedule-insns', '-fsched-pressure'] : []

builds = []
foreach name, flags : instruction_sets
  builds += static_library(
    name,
    ['table.c', 'load.c', 'linear.c', 'filter.c', 'single.c', 'likelihood.c', 'moments.c', 'spectra.c', 'trellis.c', 'slicer.c', 'sync.c'],
    c_args: flags + scheduling + ['-DST_ISA=' + name, '-ffp-contract=fast', '-Wall', '-Wextra'],
    gnu_symbol_visibility: 'hidden',
  )
endforeach

csrc_headers = include_directories('.')
csrc = static_library('csrc', 'dispatch.c', link_whole: builds, gnu_symbol_visibility: 'hidden')
