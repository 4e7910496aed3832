"""Passes over a record: blocks, subsamples, threads, and a local or a cluster back end."""

from scantid._engine.blas import serial_blas
from scantid._engine.blocks import VECTOR, batches, one_run, plan, share, spread
from scantid._engine.rows import Opener, Record, Rows
from scantid._engine.scan import check_finite, first_row, first_rows, native, probe, width_of
from scantid._engine.team import Team, default_workers
from scantid._kernels.tiles import readable

__all__ = [
    "VECTOR", "Opener", "Record", "Rows", "Team", "batches", "check_finite", "default_workers",
    "first_row", "first_rows", "native", "one_run", "plan", "probe", "readable", "serial_blas",
    "share", "spread", "width_of",
]  # fmt: skip
