"""Data frames, workbooks, databases and JSON, each through its library's reader."""

import contextlib
import csv
import io
import json
import sqlite3
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hdcast.errors import HdcastError
from hdcast.logs import limits
from hdcast.logs.log import Request
from hdcast.logs.names import Names, listed, unique_names

_PARQUET_ROWS, _SQLITE_ROWS, _LONGEST_LIST = 500_000, 20_000, 64
_AS_THEY_ARE = (pl.Boolean, pl.Datetime("ms"), pl.Datetime("us"), pl.Datetime("ns"))


@contextlib.contextmanager
def readable(form: str, *errors: Any) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, *errors) as error:
        cause = str(error).partition("\n")[0][:200]
        raise HdcastError(f"the data is not a readable {form} ({cause}); try it as CSV") from error


def flattened(columns: Any) -> pl.DataFrame:
    """Columns of numbers, moments or stripped text. A nested value is named like `air.temp`."""
    flat = [part for column in columns for part in _flat(column, column.name)]
    return pl.DataFrame(dict(zip(unique_names([part.name for part in flat]), flat, strict=True)))


def _flat(column: pl.Series, name: str) -> Iterator[pl.Series]:
    if column.dtype == pl.List:
        column = column.list.head(_LONGEST_LIST)
        for at in range(column.list.len().fill_null(0).to_numpy().max()):
            yield from _flat(column.list.get(at, null_on_oob=True), f"{name}.{at}")
    elif column.dtype == pl.Struct:
        for field in column.struct.unnest():
            yield from _flat(field, f"{name}.{field.name}")
    elif column.dtype == pl.Duration:
        yield column.dt.total_milliseconds().cast(pl.Datetime("ms")).alias(name)
    elif column.dtype.is_numeric() or column.dtype in _AS_THEY_ARE:
        yield column.alias(name)
    elif column.dtype not in (pl.Binary, pl.Array, pl.Object):  # a stamp keeps its offset
        yield column.cast(pl.String).str.strip_chars().replace("", None).alias(name)


def from_memory(source: Any) -> pl.DataFrame:
    """Columns that have no names are numbered from 1."""
    if isinstance(source, pl.DataFrame):
        return flattened(source)
    if hasattr(source, "iloc"):  # pandas
        frame = source.to_frame(source.name or "1") if source.ndim == 1 else source
        frame = frame.to_timestamp() if hasattr(frame.index, "to_timestamp") else frame
        levels = map(frame.index.get_level_values, range(frame.index.nlevels))
        told = {i.name or "time": i.to_series() for i in levels if i.name or i.dtype.kind in "Mm"}
        columns = [*frame.items(), *(level for level in told.items() if level[0] not in frame)]
    with readable("table", ValueError):
        if isinstance(source, Mapping):
            columns = list(source.items())
        elif not hasattr(source, "iloc"):
            array = np.asarray(source)
            columns = [(name, array[name]) for name in array.dtype.names or ()]
            columns = columns or list(enumerate([array] if array.ndim < 2 else array.T, 1))
        return flattened(_as_series(column).alias(str(name)) for name, column in columns)


def _as_series(column: Any) -> pl.Series:
    if getattr(getattr(column, "dtype", None), "tz", None) is not None:
        return pl.Series(column.astype(str).fillna("").tolist())  # keeps the offsets
    if (array := np.asarray(column)).ndim != 1:
        raise ValueError("a column must have one value a row")
    if array.dtype.kind in "Mm":
        return pl.Series(array.astype(f"{array.dtype.kind}8[ms]"))
    if array.dtype.kind in "biuf":
        return pl.Series(array.astype(np.float64), nan_to_null=True)
    return pl.Series(["" if cell is None else str(cell) for cell in array.tolist()])


def from_parquet(file: Any) -> Iterator[pl.DataFrame]:
    with readable("Parquet file"):
        table = pl.scan_parquet(file if file.seekable() else file.read())
        for start in range(0, table.select(pl.len()).collect().item(), _PARQUET_ROWS):
            yield flattened(table.slice(start, _PARQUET_ROWS).collect())


def from_sqlite(path: str, request: Request, notes: list[str]) -> Iterator[pl.DataFrame]:
    """The table that has the target, which may be given as `table.column`, or else the largest."""
    address, wanted = Path(path).resolve().as_uri() + "?mode=ro", "".join(request.target[:1])
    form = readable("SQLite database", sqlite3.Error, IndexError)
    with form, contextlib.closing(sqlite3.connect(address, uri=True)) as database:
        columns = database.execute(
            "SELECT t.name, c.name, printf('\"%w\"', t.name) "
            "FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        ).fetchall()
        found = Names(sorted({c for _, c, _ in columns}), request.resolved).find(wanted)
        tables = {sql: name for name, c, sql in columns if c == found or f"{name}.{c}" == wanted}
        if len(tables) > 1:
            choices = listed([f"{name}.{found}" for name in tables.values()])
            raise HdcastError(f"{len(tables)} tables have {found!r}; set --target to {choices}")
        tables = tables or {sql: name for name, _, sql in columns}
        sql = sorted(tables, key=lambda t: next(database.execute(f"SELECT count(*) FROM {t}")))[-1]
        notes.append(f"read table {tables[sql]!r}")
        cursor = database.execute(f"SELECT * FROM {sql}")
        names = [wanted if f"{tables[sql]}.{c}" == wanted else c for c, *_ in cursor.description]
        while rows := cursor.fetchmany(_SQLITE_ROWS):
            yield flattened(pl.DataFrame(rows, names, orient="row", infer_schema_length=None))


def from_json_document(text: str, request: Request) -> pl.DataFrame:
    with readable("JSON document", ValueError, TypeError, OverflowError, RecursionError):
        tables = list(_tables_in(json.loads(text)))
        wanted = "".join(request.target[:1]).casefold()
        tables = [rows for rows in tables if wanted in str(rows[0]).casefold()] or tables
        if len(tables) != 1:
            raise ValueError(f"it has {len(tables)} lists of readings, not one")
        return flattened(pl.from_dicts(tables[0], strict=False, infer_schema_length=None))


def _tables_in(node: Any) -> Iterator[list[dict[str, Any]]]:
    """Each list of records, and each object of equally long lists."""
    if isinstance(node, list) and node and isinstance(node[0], dict):
        yield node
    elif isinstance(node, dict):
        columns = {key: cells for key, cells in node.items() if isinstance(cells, list) and cells}
        if len(columns) > 1 and not any(isinstance(c[0], dict) for c in columns.values()):
            rows = zip(*columns.values(), strict=True)
            yield [dict(zip(columns, row, strict=True)) for row in rows]
        for child in node.values():
            yield from _tables_in(child)


def sheet_as_csv(data: bytes, wanted: tuple[str, ...], notes: list[str]) -> io.BytesIO:
    """The first sheet that mentions a wanted name and is not, like notes, much the shorter."""
    from python_calamine import CalamineError, CalamineWorkbook

    with readable("workbook", CalamineError, zipfile.BadZipFile):
        members = zipfile.ZipFile(io.BytesIO(data)).infolist() if data[:2] == b"PK" else []
        limits.check(sum(member.file_size for member in members), "bytes when unpacked")
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [book.get_sheet_by_name(n, load_merged_cells=False) for n in book.sheet_names]
    for sheet in sheets:
        limits.check_held(sheet.height, sheet.width)
    words = [word.casefold() for word in wanted if not word.isdecimal()]
    tops = [(sheet, str(sheet.to_python(nrows=50)).casefold()) for sheet in sheets]
    likely = [sheet for sheet, top in tops if any(word in top for word in words)] or sheets
    writer = csv.writer(text := io.StringIO())
    for sheet in [s for s in likely if s.height * 10 > max(s.height for s in likely)][:1]:
        for row in sheet.iter_rows():  # whole numbers as they are shown
            writer.writerow(int(c) if type(c) is float and c.is_integer() else c for c in row)
        notes += [f"read sheet {sheet.name!r}, one of {len(sheets)}"] if sheets[1:] else []
    return io.BytesIO(text.getvalue().encode())
