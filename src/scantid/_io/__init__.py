"""Files: the reader of signals, and saved fits. Its modules load only when they are used."""

import os


class Saveable:
    """Gives a result its `save`."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as JSON, for `scantid.load`. A failure leaves an old file whole.

        Parameters
        ----------
        path : str or path
        """
        from scantid._io.saved import store

        store(path, self)
