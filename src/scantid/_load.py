"""`load`."""

import os
from typing import Any


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that its `save` method wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Fit, ChannelFit or Equalized

    Raises
    ------
    ValueError
        The file is damaged, not a saved fit, or from a newer version of scantid.
    """
    from scantid import blind, quantized
    from scantid._io.saved import restore

    return restore(path, {**vars(quantized), **vars(blind)})
