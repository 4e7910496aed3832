"""The choice of instruction set, made at import."""

import os

NAMES = ("baseline", "avx2", "avx512")

cdef const st_kernels *chosen


cdef const st_kernels *kernels() noexcept nogil:
    return chosen


def supported():
    """The instruction sets that this processor has, from the baseline up."""
    return [name for rank, name in enumerate(NAMES) if st_supported(rank) != NULL]


def active():
    """The instruction set in use."""
    return chosen.name.decode()


def cap(name):
    """Use the best instruction set that is no higher than `name`."""
    global chosen
    if name not in NAMES:
        raise ValueError(f"SCANTID_ISA must be one of {', '.join(NAMES)}; got {name!r}.")
    chosen = st_supported(min(NAMES.index(name), len(supported()) - 1))


cap(os.environ.get("SCANTID_ISA", "").strip().lower() or NAMES[len(NAMES) - 1])
