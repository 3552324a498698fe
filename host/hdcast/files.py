"""Opening input, and writing files so that a crash or a full disk leaves the old contents."""

import io
import os
import secrets
import shutil
import stat
import sys
from pathlib import Path
from typing import BinaryIO

from hdcast.errors import HdcastError

PathLike = str | os.PathLike[str]


class _Pipe(io.BufferedReader):
    def seekable(self) -> bool:
        return False


def standard_input() -> BinaryIO:
    """On Windows a pipe claims to be seekable, and would be read in blocks instead of live."""
    if sys.platform == "win32" and sys.stdin is sys.__stdin__:
        descriptor = sys.stdin.fileno()
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return _Pipe(io.FileIO(descriptor, closefd=False))
    return sys.stdin.buffer


def write_atomically(path: PathLike, data: bytes) -> None:
    """Replace the file at `path` by `data`, all at once or not at all."""
    final = Path(os.path.realpath(path))
    partial = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        if final.exists() and not final.is_file():
            raise HdcastError(f"cannot write {path}: it is not a regular file; name a file")
        final.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if final.exists():
                shutil.copymode(final, partial)
            os.replace(partial, final)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise HdcastError(
            f"cannot write {path}: {error.strerror}; check the path and the free space"
        ) from error
