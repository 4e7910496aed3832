"""Writing a file so that a failure leaves the old one whole."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path`, and its permissions, once it is complete."""
    is_stream = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    if is_stream or (Path(path).exists() and not Path(path).is_file()):  # these cannot be replaced
        with open(path, "ab") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}")
    try:
        with open(draft, "xb") as stream:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
