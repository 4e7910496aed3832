"""The only part of `quantized` that knows of kernels, threads and precision."""
