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
    Fit, Fits, ChannelFit or Equalized

    Raises
    ------
    ValueError
        The file is damaged, not a saved fit, or from a newer version of scantid.

    See Also
    --------
    scantid.quantized.Fit.save : Write such a file.

    Examples
    --------
    >>> import scantid
    >>> from scantid import quantized as qz
    >>> sensor = qz.Comparator("above", threshold=0.0, noise_scale=1.0, flips=0.0)
    >>> qz.fit([[1.0]] * 100, [1] * 84 + [0] * 16, sensor).save("fit.json")
    >>> scantid.load("fit.json").theta.round(1)
    array([1.])
    """
    from scantid import blind, quantized
    from scantid._io.saved import restore

    return restore(path, {**vars(quantized), **vars(blind)})
