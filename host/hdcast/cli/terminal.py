"""Results on standard output; notes and progress on standard error."""

import json
import re
import shutil
import sys
import time
from typing import Any, Protocol, TextIO

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_QUIET_SECONDS = 3.0  # shorter work leaves nothing in a log
_TERMINAL_SECONDS, _LOG_SECONDS = 0.1, 3.0  # between updates


class Result(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def show(result: Result, as_json: bool) -> None:
    say(json.dumps(result.to_dict(), indent=2) if as_json else str(result))


def say(text: str) -> None:
    progress.clear()
    _write(text + "\n", sys.stdout)


def note(text: str) -> None:
    progress.clear()
    _write(text + "\n", sys.stderr)


def _write(text: str, stream: TextIO, prefix: str = "") -> None:
    """Column names are the file's text: they may hold escape codes, or letters the stream lacks."""
    visible = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    stream.write(prefix + visible.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


class _Progress:
    """One line that is rewritten on a terminal, or an occasional line in a log."""

    def __init__(self) -> None:
        self._next_update: float | None = None
        self._width = 0

    def __call__(self, message: str) -> None:
        now = time.monotonic()
        on_terminal = sys.stderr.isatty()
        if self._next_update is None:
            self._next_update = now + (0 if on_terminal else _QUIET_SECONDS)
        if now < self._next_update:
            return
        self._next_update = now + (_TERMINAL_SECONDS if on_terminal else _LOG_SECONDS)
        if on_terminal:
            line = " ".join(message.split())[: shutil.get_terminal_size().columns - 1]
            _write(line.ljust(self._width), sys.stderr, prefix="\r")
            self._width = len(line)
        else:
            _write(message + "\n", sys.stderr)

    def clear(self) -> None:
        if self._width:
            _write("", sys.stderr, prefix="\r" + " " * self._width + "\r")
        self._width, self._next_update = 0, None


progress = _Progress()
