"""Typed, nogil loops over the vector tiles of ``csrc``."""
