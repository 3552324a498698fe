"""From a file, a pipe or a workbook to blocks of whole lines."""

import codecs
import contextlib
import csv
import gzip
import io
import re
import select
import sys
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

from hdcast.errors import HdcastError
from hdcast.logs import limits

BLOCK_BYTES = 4 << 20
BULK_BYTES = 4096
QUOTED_LINES = 20  # a quote that stays open for longer is a stray one
PIPE_PAUSE_SECONDS = 0.002
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_blocks(path: str, wanted: tuple[str, ...], notes: list[str]) -> Iterator[str]:
    """Text in blocks of lines that each end in LF. `wanted` picks the sheet of a workbook."""
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            for text in _whole_lines(_unpacked(file, wanted, notes), live=not file.seekable()):
                yield unicodedata.normalize("NFC", text)  # an accent has two spellings
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise HdcastError(f"{path} is a damaged gzip file ({error}); copy it again") from error
    except OSError as error:
        raise HdcastError(f"cannot read {path}: {error.strerror}; check the path") from error


def _unpacked(file: Any, wanted: tuple[str, ...], notes: list[str]) -> Iterator[bytes]:
    if not hasattr(file, "peek"):
        file = io.BufferedReader(file)
    start = file.peek(4)
    if start.startswith(WORKBOOK_SIGNATURES):
        file = io.BytesIO(_sheet_as_csv(io.BytesIO(file.read()), wanted, notes))
    elif start.startswith(b"\x1f\x8b"):
        file = gzip.GzipFile(fileobj=file)
    read = file.read if file.seekable() else lambda size: _read_waiting(file, size)
    while data := read(BLOCK_BYTES):
        yield data


def _read_waiting(pipe: Any, size: int) -> bytes:
    """Block for the first byte, then take only what follows without a pause."""
    data = bytearray(pipe.read1(size))
    with contextlib.suppress(OSError):  # Windows cannot poll a pipe
        while data and len(data) < size and select.select([pipe], [], [], PIPE_PAUSE_SECONDS)[0]:
            if not (more := pipe.read1(size - len(data))):
                break
            data += more
    return bytes(data)


def _whole_lines(chunks: Iterator[bytes], live: bool) -> Iterator[str]:
    decode = codecs.getincrementaldecoder("utf-8-sig")(errors="replace").decode
    rest, after_return, first = "", False, True
    for chunk in chunks:
        if first and chunk.count(0, 0, 200) * 10 > len(chunk[:200]):
            raise HdcastError("the file is not UTF-8 text; save it as CSV (UTF-8) or as xlsx")
        text = decode(chunk).replace("\0", "")  # a power cut leaves runs of NUL on an SD card
        if after_return:
            text = re.sub(r"\A\r*\n", "", text)
        first, after_return = False, chunk.endswith(b"\r")
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        text = rest + text
        end = text.rfind("\n") + 1
        if not live or len(chunk) >= BULK_BYTES:  # never hold back a line that came alone
            end = _outside_quotes(text, end)
        rest = text[end:]
        limits.check_line(len(text) - text.rfind("\n") - 1)
        if end:
            yield text[:end]
    if rest:
        yield rest.removesuffix("\n") + "\n"


def _outside_quotes(text: str, end: int) -> int:
    """The last line end up to `end` that does not cut a quoted cell in two."""
    quotes, cut = text.count('"', 0, end), end
    for _ in range(QUOTED_LINES):
        if quotes % 2 == 0:
            return cut
        start = text.rfind("\n", 0, cut - 1) + 1
        quotes, cut = quotes - text.count('"', start, cut), start
    return end


def _sheet_as_csv(file: io.BytesIO, wanted: tuple[str, ...], notes: list[str]) -> bytes:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(file):
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            limits.require_within(size, limits.MAX_WORKBOOK_BYTES, "bytes", "save it as CSV")
        file.seek(0)
        workbook = CalamineWorkbook.from_filelike(file)
        names = workbook.sheet_names
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise HdcastError(
            f"the file is not a readable workbook ({error}); unpack it or save it as CSV"
        ) from error
    if not any(sheet.height for sheet in sheets):
        return b""
    chosen = _data_sheet(sheets, wanted)
    if len(sheets) > 1:
        notes.append(f"read sheet {chosen.name!r}, one of {len(sheets)}")
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_shown, row) for row in chosen.iter_rows())
    return text.getvalue().encode()


def _data_sheet(sheets: list[Any], wanted: tuple[str, ...]) -> Any:
    """The first that mentions a wanted name and is not, like a sheet of notes, much the shorter."""
    words = [word.casefold() for word in wanted if not word.isdecimal()]
    mentioning = []
    for sheet in sheets:
        limits.check_held(sheet.height, sheet.width)
        top = str(sheet.to_python(nrows=50)).casefold()
        if any(word in top for word in words):
            mentioning.append(sheet)
    candidates = mentioning or sheets
    most = max(sheet.height for sheet in candidates)
    return next(sheet for sheet in candidates if sheet.height * 10 > most)


def _as_shown(cell: object) -> object:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
