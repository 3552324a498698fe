"""From a file or a pipe to blocks of whole lines."""

import codecs
import contextlib
import re
import select
import unicodedata
from collections.abc import Iterator
from typing import Any

import polars as pl
from charset_normalizer import from_bytes

from hdcast.logs import limits

BLOCK_BYTES = 4 << 20
BULK_BYTES = 4096
QUOTED_LINES = 20  # a quote that stays open for longer is a stray one
PIPE_PAUSE_SECONDS = 0.002
_ENCODINGS, _ANY_MESS = ["ascii", "utf_8", "cp1252", "utf_16"], 9  # logs do not look like prose

Lines = Iterator[pl.Series]


def read_lines(file: Any) -> Lines:
    live, rest, after_return = not file.seekable(), "", False
    for chunk in _decoded(file):
        # A power cut leaves runs of NUL on an SD card, and joined files have several BOMs.
        text = chunk.replace("\0", "").replace("\ufeff", "")
        if after_return:
            text = re.sub(r"\A\r*\n", "", text)
        after_return = chunk.endswith("\r")
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        text = unicodedata.normalize("NFC", rest + text)  # an accent has two spellings
        end = text.rfind("\n") + 1
        limit = "characters of one JSON document" if text[:1] in "{[" else "characters in a line"
        limits.check(len(text) - end, limit)
        if not live or len(chunk) >= BULK_BYTES:  # never hold back a line that came alone
            end = _outside_quotes(text, end)
        rest = text[end:]
        if end:
            yield pl.Series(text[: end - 1].split("\n"))
    if rest:
        yield pl.Series(rest.removesuffix("\n").split("\n"))


def _decoded(file: Any) -> Iterator[str]:
    encoding = "ascii"
    while chunk := file.read(BLOCK_BYTES) if file.seekable() else _read_waiting(file):
        if encoding == "ascii":  # which all the others but UTF-16 begin as
            whole = chunk.rstrip(bytes(range(128, 256)))  # a chunk may end within a character
            match = from_bytes(whole, cp_isolation=_ENCODINGS, threshold=_ANY_MESS).best()
            encoding = match.encoding if match else "utf_8"
            decoder = codecs.getincrementaldecoder(encoding.replace("ascii", "utf_8"))("replace")
        yield decoder.decode(chunk)


def _read_waiting(pipe: Any) -> bytes:
    """Block for the first byte, then take only what follows without a pause."""
    data = bytearray(pipe.read1(BLOCK_BYTES))
    with contextlib.suppress(OSError):  # Windows cannot poll a pipe
        while 0 < len(data) < BLOCK_BYTES and select.select([pipe], [], [], PIPE_PAUSE_SECONDS)[0]:
            if not (more := pipe.read1(BLOCK_BYTES - len(data))):
                break
            data += more
    return bytes(data)


def _outside_quotes(text: str, end: int) -> int:
    """The last line end up to `end` that does not cut a quoted cell in two."""
    quotes, cut = text.count('"', 0, end), end
    for _ in range(QUOTED_LINES):
        if quotes % 2 == 0:
            return cut
        start = text.rfind("\n", 0, cut - 1) + 1
        quotes, cut = quotes - text.count('"', start, cut), start
    return end
