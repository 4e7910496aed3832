"""Passes over a record: blocks, subsamples, threads, and a local or a cluster back end."""
