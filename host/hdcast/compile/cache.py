"""Builds kept in the user's cache folder. A cache that is damaged or unwritable costs only time."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from hdcast.errors import HdcastError
from hdcast.files import write_atomically

MOST_ENTRIES = 500
_SEAL_BYTES = hashlib.sha256().digest_size
_UNUSABLE = (HdcastError, OSError, RuntimeError)  # the last if the user has no home at all


def cached(recipe: str, build: Callable[[], bytes]) -> bytes:
    """What `build` returns, or returned before for the same `recipe`."""
    name = hashlib.sha256(recipe.encode()).hexdigest()
    with suppress(*_UNUSABLE):
        entry = (_folder() / name).read_bytes()
        if entry[:_SEAL_BYTES] == _seal(name, entry[_SEAL_BYTES:]):
            return entry[_SEAL_BYTES:]
    built = build()
    with suppress(*_UNUSABLE):
        _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(_folder() / name, _seal(name, built) + built)
        _trim()
    return built


def _folder() -> Path:
    return platformdirs.user_cache_path("hdcast", appauthor=False)


def _seal(name: str, built: bytes) -> bytes:
    """Builds are run as machine code, so a damaged or misplaced one must never be used."""
    return hashlib.sha256(name.encode() + built).digest()


def _trim() -> None:
    entries = [entry for entry in os.scandir(_folder()) if entry.is_file()]
    if len(entries) > MOST_ENTRIES:
        for old in sorted(entries, key=lambda entry: entry.stat().st_mtime)[: len(entries) // 2]:
            os.unlink(old)
