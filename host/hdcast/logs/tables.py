"""Any source as a table that arrives in blocks."""

import csv
import gzip
import io
import itertools
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import polars as pl

from hdcast.errors import HdcastError
from hdcast.files import standard_input
from hdcast.logs import formats, limits, printed
from hdcast.logs.audit import Audit
from hdcast.logs.layout import COMMENT, HALF_DAY, ONE_COLUMN, SPACES, Layout, records
from hdcast.logs.log import Request
from hdcast.logs.text import Lines, read_lines

HEAD_LINES = 1000
MISFIT = "\n"  # a column that marks rows with the wrong number of cells; no header has this name
_SUMMARY = r"(?i:(?:grand )?totals?|totaal|sum|summe|gesamt|average|mean)"
_AFTER_STAMP = r"^(?:\]:?| ?-?>|:| -)? +"
_STAMP_IS_APART = r"^(?:\]|: | ?-?> )|^(?: -)? +[-+]?\d[^ ]*?(?:[;|]|, |[^\d ],|[.,]\d+,)"
_HOUR, _CLOCK = r"(?i)^(?:he?|hr|hour)[ _]?(\d\d?)$", r"(?i)\d\d?:\d\d(?: ?[AP]M)?"
_JSON_DOCUMENT = r"\s*(?:\[\s*[\[{]|\{\s*\n|\{.*?\[(?:[^,\]\n]*,){20}.*\s*\Z)"


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def gather(*blocks: Iterable[pl.DataFrame]) -> pl.DataFrame:
    held, rows = [], 0
    for block in itertools.chain(*blocks):
        held.append(block)
        limits.check_held(rows := rows + len(block), block.width)
    return pl.concat(held, how="diagonal_relaxed")


class Table:
    """Text in `blocks` is stripped, and an empty cell is null."""

    def __init__(self, source: Any, request: Request) -> None:
        self.request, self.audit = request, Audit()
        self.labelled, self.separator = False, ","
        blocks = self._file(os.fspath(source)) if is_path(source) else [formats.from_memory(source)]
        self.blocks: Iterator[pl.DataFrame] = map(self._hours_as_rows, filter(len, blocks))

    def _file(self, path: str) -> Iterator[pl.DataFrame]:
        try:
            with nullcontext(standard_input()) if path == "-" else open(path, "rb") as raw:
                file: Any = raw
                file = file if hasattr(file, "peek") else io.BufferedReader(file)
                start = file.peek(16)
                if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
                    file = formats.sheet_as_csv(file.read(), self.request.target, self.audit.notes)
                elif start.startswith(b"\x1f\x8b"):
                    file = gzip.GzipFile(fileobj=file)
                if start.startswith(b"PAR1\x15"):
                    yield from formats.from_parquet(file)
                elif start.startswith(b"SQLite format 3\0"):
                    yield from formats.from_sqlite(path, self.request, self.audit.notes)
                else:
                    yield from self._text(read_lines(file), path)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise HdcastError(f"{path} is a damaged gzip file ({error}); copy it again") from error
        except OSError as error:
            raise HdcastError(f"cannot read {path}: {error.strerror}; check the path") from error

    def _text(self, blocks: Lines, path: str) -> Iterable[pl.DataFrame]:
        """Wait for enough lines to tell the form of the text, and then read it all that way."""
        head, form = pl.Series(dtype=pl.String), None
        for block in blocks:
            head = pl.concat([head, block])
            # Wide files say enough in fewer lines.
            sample = head[: max(50, HEAD_LINES * 200 // max(len(head[:HEAD_LINES][-1]), 200))]
            if re.match(_JSON_DOCUMENT, "\n".join(sample[:3].str.head(5000))):
                text = "\n".join(lines.str.join("\n").item() for lines in (head, *blocks))
                limits.check(len(text), "characters of one JSON document")
                return [formats.from_json_document(text, self.request)]
            _check_lengths(sample)
            form = printed.find_form(sample, self.request)
            if form is None and (layout := self._layout(sample)).names:
                self.separator = layout.separator
                self.audit.notes += layout.notes
                return self._rows(itertools.chain([head[layout.first_data_line :]], blocks), layout)
            if form in ("objects", "labels") or len(head) > len(sample):
                break
        if form is None:
            what = "has no rows of numbers" if head.str.contains(r"\S").any() else "is empty"
            raise HdcastError(f"{'standard input' if path == '-' else path} {what}; give a log")
        blocks, self.labelled = itertools.chain([head], blocks), form != "objects"
        if self.labelled:
            return printed.from_labels(blocks, self.request, self.audit)
        return printed.from_objects(blocks, self.audit)

    def _layout(self, lines: pl.Series) -> Layout:
        """A stamp that something other than the separator follows is a column of its own."""
        rest = printed.split_stamps(lines)[1]
        leading = pl.Series([a != b and a.endswith(b) for a, b in zip(lines, rest, strict=True)])
        apart = leading & rest.str.contains(_STAMP_IS_APART)
        if apart.sum() * 2 <= lines.str.contains(r"\d").sum():
            return Layout(lines.to_list(), self.request, "")
        rest = rest.str.replace(_AFTER_STAMP, "")
        stamp = lines.filter(apart)[-1].removesuffix(rest.filter(apart)[-1])
        return Layout(rest.to_list(), self.request, stamp)

    def _rows(self, blocks: Lines, layout: Layout) -> Iterator[pl.DataFrame]:
        separator = re.escape(layout.separator) if layout.separator not in " \t\x1f" else r"\t"
        blank = r"^\s*$" if layout.separator == ONE_COLUMN else rf'^[\s"{separator}]*$'
        others = {"comment": COMMENT, "blank": blank}
        if layout.starts_with_value:
            others["totals"] = rf'^"?{_SUMMARY}:?"?\s*(?:{separator}| |$)'
            others |= {"message": r"^\W*(?:[^\W\dn]|n[^a])"} if layout.stamp else {}
        any_other = "|".join(others.values())
        for lines in _with_empty_cells(blocks) if layout.empty_lines_are_cells else blocks:
            _check_lengths(lines)
            stamps, lines = printed.split_stamps(lines) if layout.stamp else (lines, lines)
            lines = lines.str.replace(_AFTER_STAMP, "") if layout.stamp else lines
            if lines.is_in(layout.above).any() or lines.str.contains(any_other).any():
                for kind, pattern in {**others, "repeated header": ""}.items():
                    found = lines.str.contains(pattern) if pattern else lines.is_in(layout.above)
                    self.audit.count(f"{kind} lines, ignored", found.sum())
                    stamps, lines = stamps.filter(~found), lines.filter(~found)
            if len(lines):
                yield _cells(lines, stamps, layout)

    def _hours_as_rows(self, block: pl.DataFrame) -> pl.DataFrame:
        """A table with a row for each day and a column for each time of day is one series."""
        times = [re.sub(_HOUR, r"\1:00", name) for name in block.columns]
        hours = {at: m[0] for at, time in enumerate(times) if (m := re.match(_CLOCK, time))}
        if len(hours) < 23 or not self.request.timed or set(times) & set(self.request.target):
            return block
        day, hour = divmod(np.arange(len(block) * len(hours)), len(hours))
        cells = pl.concat([block.to_series(at).cast(pl.String) for at in hours])
        days = block[:, : min(hours)] if min(hours) else block[:, max(hours) + 1 :]
        time = pl.Series("time of day", hours.values())[hour]
        return pl.DataFrame([*days[day], time, cells[hour * len(block) + day].alias("value")])


def _check_lengths(lines: pl.Series) -> None:
    limits.check(lines.str.len_bytes().to_numpy().max(initial=0), "characters in a line")


def _with_empty_cells(blocks: Lines) -> Lines:
    """Write each empty line as an empty cell, once a line that is not empty follows it."""
    held = pl.Series(dtype=pl.String)
    for block in blocks:
        lines = pl.concat([held, block])
        end = np.flatnonzero(lines.str.contains(r"\S")).max(initial=-1).item() + 1
        held = lines[end:]
        yield lines[:end].replace("", '""')


def _cells(lines: pl.Series, stamps: pl.Series, layout: Layout) -> pl.DataFrame:
    separator = layout.separator
    if separator == SPACES and not lines.str.contains('"', literal=True).any():
        lines = lines.str.replace(HALF_DAY, "${1}${2}").str.strip_chars()
        lines, separator = lines.str.replace_all(r"\s+", "\t"), "\t"
    if layout.stamp:
        lines = '"' + stamps.fill_null("") + '"' + separator + lines
    mark = f"\\x{ord(separator):02x}"
    cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
    if separator != SPACES and lines.str.contains(f"^{cell}(?:{mark}{cell})*$").all():
        text = lines.str.join("\n").item() + "\n"
    else:  # polars cannot take stray quotes or a space before a quote
        tidy = io.StringIO()
        writer = csv.writer(tidy, delimiter=separator, lineterminator="\n")
        writer.writerows(cells for _, cells in records(lines.to_list(), separator))
        text = tidy.getvalue()
    data = (separator.join(map(str, range(len(layout.names) + 1))) + "\n" + text).encode()
    frame = pl.read_csv(data, separator=separator, infer_schema=False, truncate_ragged_lines=True)
    if lines.str.contains(rf'""|(?:^|["{mark}])[^\S{mark}]|[^\S{mark}](?:$|["{mark}])').any():
        frame = frame.select(pl.all().str.strip_chars().replace("", None))
    misfit = frame.to_series(-1).is_not_null()
    if layout.separator == SPACES:  # an empty cell leaves no trace, and the next takes its place
        misfit |= frame.to_series(layout.width - (not layout.stamp)).is_null()
    frame.replace_column(-1, misfit).columns = [*layout.names, MISFIT]
    return frame
