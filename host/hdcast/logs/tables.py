"""Any source as a table that arrives in blocks."""

import csv
import io
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from hdcast.errors import HdcastError
from hdcast.logs import limits
from hdcast.logs.layout import COMMENT, HEAD_LINES, ONE_COLUMN, SPACES, Layout, find_layout, records
from hdcast.logs.log import Request
from hdcast.logs.names import listed, unique_names
from hdcast.logs.text import read_blocks

OVERFULL = "\n"  # a column that marks rows with too many cells; no header can hold this name
_SUMMARY = r"(?i:(?:grand )?totals?|totaal|sum|summe|gesamt|average|mean)"

Block = dict[str, pl.Series]
"""Columns by name. Text is stripped, and an empty cell is null."""


@dataclass
class Table:
    names: list[str]
    blocks: Iterator[Block]
    named: bool = True
    separator: str = ","
    notes: list[str] = field(default_factory=list)
    ignored_lines: Counter[str] = field(default_factory=Counter)


def height(block: Block) -> int:
    return len(next(iter(block.values())))


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def open_table(source: Any, request: Request) -> Table:
    return _text_table(os.fspath(source), request) if is_path(source) else _memory_table(source)


def gather(blocks: Iterator[Block]) -> Block:
    """All remaining blocks as one."""
    held, rows = [], 0
    for block in blocks:
        held.append(block)
        rows += height(block)
        limits.check_held(rows, len(block))
    if len(held) == 1:
        return held[0]
    return {name: pl.concat([block[name] for block in held]) for name in held[0]}


def _text_table(path: str, request: Request) -> Table:
    notes: list[str] = []
    texts = read_blocks(path, request.target, notes)
    head, layout = "", None
    for text in texts:
        head += text
        lines = head.split("\n", HEAD_LINES)[:-1]
        # Wide files say enough in fewer lines.
        lines = lines[: max(50, HEAD_LINES * 200 // (len(lines[-1]) + 1))]
        layout = find_layout(lines, request)
        if layout or len(lines) == HEAD_LINES or len(head) > 50 * limits.MAX_LINE_CHARACTERS:
            break
    if layout is None:
        what = "has no rows of numbers" if head.strip() else "is empty"
        raise HdcastError(
            f"{'standard input' if path == '-' else path} {what}; give a CSV, TSV or xlsx log"
        )
    if layout.preamble:
        notes.append(f"ignored title, unit or comment lines: {listed(layout.preamble, 3)}")
    if layout.header is None:
        notes.append("no header: the columns are numbered from 1")
    ignored: Counter[str] = Counter()
    body = head.split("\n", layout.first_data_line)[-1]
    blocks = _split(itertools.chain([body], texts), layout, ignored)
    return Table(layout.names, blocks, layout.header is not None, layout.separator, notes, ignored)


def _split(texts: Iterator[str], layout: Layout, ignored: Counter[str]) -> Iterator[Block]:
    separator = re.escape(layout.separator) if layout.separator not in " \t\x1f" else r"\t"
    one_column = layout.separator == ONE_COLUMN
    others = {"comment": COMMENT, "blank": r"^\s*$" if one_column else rf'^[\s"{separator}]*$'}
    if layout.starts_with_value:
        others["totals"] = rf'^"?{_SUMMARY}:?"?\s*(?:{separator}| |$)'
    for text in _with_empty_cells(texts) if layout.empty_lines_are_cells else texts:
        lines = pl.Series([text[:-1]]).str.split("\n").explode()
        limits.check_line(lines.str.len_bytes().max())  # type: ignore[arg-type]
        if lines.str.contains("|".join(others.values())).any():
            for kind, pattern in others.items():
                found = lines.str.contains(pattern)
                ignored[kind] += int(found.sum())
                lines = lines.filter(~found)
        if layout.header is not None:
            repeated = lines.str.strip_prefix("\ufeff").is_in([layout.header, *layout.preamble])
            ignored["repeated header"] += int(repeated.sum())
            lines = lines.filter(~repeated)
        if len(lines):
            yield _cells(lines, layout)


def _with_empty_cells(texts: Iterator[str]) -> Iterator[str]:
    """Write each empty line as an empty cell, once a line that is not empty follows it."""
    held = ""
    for text in texts:
        text = held + text
        filled = text.rstrip()
        held = "\n" * (text.count("\n", len(filled)) - bool(filled))
        if filled:
            yield re.sub(r"(?m)^$", '""', filled) + "\n"


def _cells(lines: pl.Series, layout: Layout) -> Block:
    separator = layout.separator
    if separator == SPACES and not lines.str.contains('"', literal=True).any():
        lines, separator = lines.str.strip_chars().str.replace_all(r"\s+", "\t"), "\t"
    mark = f"\\x{ord(separator):02x}"
    cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
    if separator != SPACES and lines.str.contains(f"^{cell}(?:{mark}{cell})*$").all():
        text = lines.str.join("\n").item() + "\n"
    else:  # polars cannot take stray quotes or a space before a quote
        tidy = io.StringIO()
        writer = csv.writer(tidy, delimiter=separator, lineterminator="\n")
        writer.writerows(cells for _, cells in records(lines.to_list(), separator))
        text = tidy.getvalue()
    columns = [*layout.names, OVERFULL]
    frame = pl.read_csv(
        (separator.join(map(str, range(len(columns)))) + "\n" + text).encode(),
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    if lines.str.contains(rf'""|(?:^|["{mark}])[^\S{mark}]|[^\S{mark}](?:$|["{mark}])').any():
        frame = frame.select(_stripped(pl.all()))
    return dict(zip(columns, frame.get_columns(), strict=True))


def _stripped(text: Any) -> Any:
    return text.str.strip_chars().replace("", None)


def _memory_table(source: Any) -> Table:
    labels, columns = _labelled_columns(source)
    limits.check_columns(len(columns))
    series = [_as_series(column) for column in columns]
    if len({len(column) for column in series}) > 1:
        raise HdcastError("the columns differ in length; give one value a row in each")
    if not series or not len(series[0]):
        raise HdcastError("the data has no rows; give at least one")
    names = unique_names(labels or [str(number + 1) for number in range(len(series))])
    return Table(names, iter([dict(zip(names, series, strict=True))]), labels is not None)


def _labelled_columns(source: Any) -> tuple[list[str] | None, list[Any]]:
    if isinstance(source, Mapping):
        return [str(name) for name in source], list(source.values())
    if isinstance(source, pl.DataFrame):
        return source.columns, source.get_columns()
    if hasattr(source, "iloc"):  # pandas
        unnamed = source.ndim == 1 and source.name is None
        frame = source.to_frame() if source.ndim == 1 else source
        if hasattr(frame.index, "to_timestamp"):
            frame = frame.to_timestamp()
        labels, columns = [str(name) for name in frame], [column for _, column in frame.items()]
        for level, name in enumerate(frame.index.names):
            index = frame.index.get_level_values(level)
            if (name is not None or index.dtype.kind in "Mm") and str(name) not in labels:
                labels.append("time" if name is None else str(name))
                columns.append(index.to_series())
        return None if unnamed else labels, columns
    try:
        array = np.asarray(source)
    except ValueError as error:
        raise HdcastError("the rows differ in length; give one value a column in each") from error
    if array.dtype.names:
        return list(array.dtype.names), [array[name] for name in array.dtype.names]
    if array.ndim not in (1, 2):
        raise HdcastError("the data is not a table; give a path, a data frame or an array of rows")
    return None, [array] if array.ndim == 1 else list(array.T)


def _as_series(column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Duration):
            return column
        return _stripped(column.cast(pl.String))
    if getattr(getattr(column, "dtype", None), "tz", None) is not None:
        return _stripped(pl.Series(column.astype(str).fillna("").tolist()))  # keeps the offsets
    array = np.asarray(column)
    if array.ndim != 1:
        raise HdcastError("a column is not one-dimensional; give one value a row in each")
    if array.dtype.kind in "Mm":
        return pl.Series(array.astype(f"{array.dtype.kind}8[ms]"))
    if array.dtype.kind in "biuf":
        return pl.Series(array.astype(np.float64), nan_to_null=True)
    return _stripped(pl.Series(["" if cell is None else str(cell) for cell in array.tolist()]))
