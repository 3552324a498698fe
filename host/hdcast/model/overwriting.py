"""Refusing an output path that would destroy a user's file."""

import os
import stat
from contextlib import suppress
from typing import IO, Any

from hdcast.errors import HdcastError
from hdcast.files import PathLike
from hdcast.model.modelfile import MAGIC


def guard_model(path: PathLike, *inputs: object) -> None:
    """A model may replace only another model."""
    _guard(path, inputs, MAGIC, "an hdcast model")


def guard_page(path: PathLike, *inputs: object) -> None:
    """A report may replace only another HTML page."""
    _guard(path, inputs, b"<!DOCTYPE html", "an HTML page")


def guard_stream(stream: IO[Any], *inputs: object) -> None:
    """`>> DATA` would feed the output back in, and spoil the file."""
    with suppress(OSError):
        status = os.fstat(stream.fileno())
        if stat.S_ISREG(status.st_mode) and _is_among(status, inputs):
            raise HdcastError("standard output is one of the input files; send it to another file")


def _guard(path: PathLike, inputs: tuple[object, ...], start: bytes, kind: str) -> None:
    if os.path.isdir(path):
        raise HdcastError(f"{path} is a folder; name a file to write")
    if not os.path.isfile(path):
        return
    if _is_among(os.stat(path), inputs):
        raise HdcastError(f"{path} is an input, and would be overwritten; choose another name")
    with open(path, "rb") as file:
        found = file.read(len(start))
    if not start.lower().startswith(found.lower()):
        raise HdcastError(f"{path} exists and is not {kind}; choose another name or delete it")


def _is_among(status: os.stat_result, inputs: tuple[object, ...]) -> bool:
    paths = [path for path in inputs if isinstance(path, str | os.PathLike)]
    return any(os.path.exists(path) and os.path.samestat(status, os.stat(path)) for path in paths)
