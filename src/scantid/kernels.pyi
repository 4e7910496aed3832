# Its functions are for C callers only: see kernels.pxd.
