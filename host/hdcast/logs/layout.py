"""Finding the separator, the header and the first data row among a file's first lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from hdcast.errors import HdcastError
from hdcast.logs import limits
from hdcast.logs.dates import ANY_STAMP
from hdcast.logs.log import Request
from hdcast.logs.names import simplified, unique_names
from hdcast.logs.numbers import MISSING_NUMBER, NUMBER, QUANTITY
from hdcast.logs.text import QUOTED_LINES

HEAD_LINES = 1000
ONE_COLUMN = "\x1f"  # a separator that no text holds
SPACES = " "
COMMENT = r"^\s*(?:#(?:[^A-Z]|[A-Z][a-z]|$)|//|```)"  # but not #N/A or #DIV/0!
_UNIT = re.compile(
    r"[(\[].*[)\]]|.?[°%].*|deg ?[cf]|[mk]?(?:[smvawg]|wh|pa|hz)|hpa|mbar|ppm|m/s|units?",
    re.IGNORECASE,
)
_KINDS = {
    "number": re.compile(f"{NUMBER}$"),
    "time": re.compile(ANY_STAMP),
    "quantity": re.compile(f"{QUANTITY}$"),
}
_SAMPLE_CELLS = 5000


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    header: str | None
    """The line that holds the names, if one does."""
    first_data_line: int
    preamble: list[str]
    """The other lines above the data."""
    starts_with_value: bool
    """Whether the first column holds times or numbers, so that "Total" there is a label."""
    empty_lines_are_cells: bool
    """As a spreadsheet saves a single column, unless every other line is empty."""


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str:
    if cell.lower() in MISSING_NUMBER:
        return "missing"
    if len(cell) > 80:
        return "word"
    cell = unicodedata.normalize("NFKC", cell)
    return next((kind for kind, pattern in _KINDS.items() if pattern.match(cell)), "word")


def records(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line and cells. A stray quote spoils only its own line."""
    at = 0
    while at < len(lines):
        line = lines[at].replace("\t", " ").strip() if separator == SPACES else lines[at]
        following = lines[at + 1 : at + QUOTED_LINES] if line.count('"') % 2 else []
        reader = csv.reader(
            (part + "\n" for part in [line, *following]),
            delimiter=separator,
            skipinitialspace=True,
            strict=bool(line.count('"') % 2),
        )
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = line.replace('"', "").split(separator), 1
        yield at, [cell.strip() for cell in cells]
        at += used


def find_layout(lines: list[str], request: Request) -> Layout | None:
    """None if the lines hold no data row."""
    wanted = (*request.target, *(request.inputs or ()))
    wanted += tuple(part for name in wanted for part in name.split(","))
    limits.check_line(max(map(len, lines), default=0))
    separator = _find_separator(lines, wanted, request.decimal)
    rows = [(at, cells) for at, cells in records(lines, separator) if any(cells)]
    limits.check_columns(max((len(cells) for _, cells in rows), default=0))
    body = [cells for at, cells in rows if not re.match(COMMENT, lines[at])]
    kinds = _column_kinds(body)
    if any(kind in _KINDS for kind in kinds):
        uncommented = [None if re.match(COMMENT, lines[at]) else cells for at, cells in rows]
        start = _first_data_row(uncommented, kinds)
    else:
        start = _first_row_without_values([cells for _, cells in rows], request)
    if start is None:
        return None
    if start == 0 and _numbers_as_names(body):
        start = 1
    elif start and _dashes_as_units([cells for _, cells in rows[start:]]):
        start += 1
    above, data = rows[:start], [cells for _, cells in rows[start:]]
    width = sorted(map(_filled_width, data))[len(data) // 2]
    header = _pick_header(above, width, wanted)
    if header is None:
        widths = Counter(map(len, data))
        width = max(w for w, count in widths.items() if count * 10 >= max(widths.values()))
        names = [str(number) for number in range(1, width + 1)]
    else:
        cells = [re.sub(r"^(?:#|//) *(?=\w)", "", header[1][0]), *header[1][1:]]
        names = unique_names(cells[1:] if separator == SPACES and cells[0] == "#" else cells)
        if width > len(names):
            raise HdcastError(
                f"line {header[0] + 1} names {len(names)} columns, but the rows have {width}; "
                "name them all, or quote the cells that hold the separator, such as decimal commas"
            )
    return Layout(
        separator=separator,
        names=names,
        header=header and lines[header[0]],
        first_data_line=rows[start][0],
        preamble=[lines[at] for at, cells in above if (at, cells) != header],
        starts_with_value=bool(kinds) and kinds[0] in _KINDS,
        empty_lines_are_cells=separator == ONE_COLUMN
        and (len(data) < 4 or rows[-1][0] - rows[start][0] < 2 * (len(data) - 1)),
    )


def _filled_width(cells: list[str]) -> int:
    return next(n for n in range(len(cells), 0, -1) if cells[n - 1])


def _find_separator(lines: list[str], wanted: tuple[str, ...], decimal: str | None) -> str:
    """The one that gives a header with a wanted name, and most digits in numbers and times."""
    lines = [line[:2000] for line in lines if re.search(r'[\w"]', line)]
    lines = [line for line in lines if not re.match(COMMENT, line)]
    names = _simple_names(wanted)
    sample = lines if len(lines) < 40 else lines[len(lines) // 2 :][:40]
    cells = [line.strip(' "') for line in lines[len(lines) // 2 :][:40]]
    if cells and all(_kind(cell) in ("number", "missing") for cell in cells):
        words = [line for line in lines[:40] if _kind(line) == "word"]
        named = any(simplified(line) in names and "," not in line for line in words)
        if named or (decimal == "," and not any(re.search("[,; ]", line) for line in words)):
            return ONE_COLUMN

    def score(separator: str) -> tuple[bool, int]:
        rows = [cells for _, cells in records(sample, separator)]
        rows = rows[len(rows) // 2 :]
        if separator != ONE_COLUMN and sum(len(cells) > 1 for cells in rows) * 2 <= len(rows):
            return False, -1
        widths = set(map(len, rows))
        top = (cells for _, cells in records(lines[:10], separator) if len(cells) in widths)
        headed = any(simplified(cell) in names for cells in top for cell in cells)
        values = (cell for cells in rows for cell in cells if _kind(cell) in _KINDS)
        digits = sum(sum(map(str.isdecimal, cell)) for cell in values)
        return headed and digits > 0 and separator != SPACES, digits

    return max(["\t", ";", "|", ",", ONE_COLUMN, SPACES], key=score)


def _simple_names(wanted: tuple[str, ...]) -> set[str]:
    return {simple for simple in map(simplified, wanted) if simple and not simple.isdecimal()}


def _column_kinds(rows: list[list[str]]) -> list[str]:
    sample = rows[len(rows) // 2 :]
    if not sample:
        return []
    width = Counter(map(len, sample)).most_common(1)[0][0]
    sample = sample[:: len(sample) * width // _SAMPLE_CELLS + 1]
    kinds = []
    for column in range(width):
        seen = Counter(_kind(cells[column]) for cells in sample if column < len(cells))
        del seen["missing"]
        # Among a few rows, one value outweighs a title or a header.
        kinds.append(max(seen, key=lambda k: seen[k] * (3 if k in _KINDS else 1), default="number"))
    return kinds if any(_kind(cell) in _KINDS for cells in sample for cell in cells) else []


def _first_data_row(rows: list[list[str] | None], kinds: list[str]) -> int | None:
    def tally(cells: list[str] | None) -> tuple[int, int]:
        """How many cells fit their column, and how many are words where values belong."""
        if cells is None:
            return 0, 1
        pairs = [(_kind(c), k) for c, k in zip(cells, kinds, strict=False) if k in _KINDS]
        fitting = sum(found == kind for found, kind in pairs)
        if any(kind == "time" for _, kind in pairs) and ("time", "time") not in pairs:
            dateless = all(found == "missing" for found, kind in pairs if kind == "time")
            if not (dateless and fitting):
                return 0, 1
        if len(cells) * 2 < len(kinds) and ("time", "time") not in pairs:
            return 0, 1
        misfits = sum(found not in (kind, "missing", "number") for found, kind in pairs)
        return fitting, misfits

    def is_names(cells: list[str] | None) -> bool:
        return cells is not None and sum(_kind(c) == "word" for c in cells) * 2 > len(kinds)

    for start, cells in enumerate(rows):
        fitting, misfits = tally(cells)
        if fitting <= misfits:
            continue
        # A lone date or number above the header belongs to the title.
        if len(kinds) > 1 and sum(map(bool, cells or [])) == 1:
            titled = not any(map(is_names, rows[:start]))
            if titled and any(is_names(c) and not tally(c)[0] for c in rows[start : start + 9]):
                continue
        # Rows just above that have a value, or only missing ones, are data with bad cells.
        while start > 0:
            fitting, misfits = tally(rows[start - 1])
            if misfits and not (fitting and start > 1):
                break
            start -= 1
        return start
    return None


def _first_row_without_values(rows: list[list[str]], request: Request) -> int | None:
    """A model's rows may be all categories, and a live stream may open with missing readings."""
    if not request.timed and request.text and request.text == request.inputs:
        return 1 if len(rows) > 1 else None
    missing = (at for at, cells in enumerate(rows) if set(map(_kind, cells)) == {"missing"})
    return next((at for at in missing if request.resolved and "-" not in rows[at]), None)


def _numbers_as_names(rows: list[list[str]]) -> bool:
    """Whether the first row is like 0,1,3,4: whole numbers that rise, unlike the rows below."""

    def rising(cells: list[str]) -> bool:
        whole = all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in cells)
        return whole and all(int(a) < int(b) for a, b in pairwise(cells))

    labels = next((at for at, cell in enumerate(rows[0]) if _kind(cell) in _KINDS), 0)
    first, *below = (cells[labels:] for cells in rows[:6])
    if len(first) < 2 or not below or not rising(first) or any(map(rising, below)):
        return False
    return len(first) > 7 or first == [str(number) for number in range(len(first))]


def _dashes_as_units(rows: list[list[str]]) -> bool:
    """Whether the first row is like -,-,- in a file that marks no missing value that way."""
    return set(rows[0]) - {""} == {"-"} and len(rows) > 1 and not any("-" in r for r in rows[1:])


def _pick_header(
    above: list[tuple[int, list[str]]], width: int, wanted: tuple[str, ...]
) -> tuple[int, list[str]] | None:
    names = _simple_names(wanted)

    def rank(row: tuple[int, list[str]]) -> tuple[bool, bool, bool, int]:
        cells = row[1]
        return (
            cells[0] != "TOA5" and not re.match(r"#\w|# ", cells[0]),
            len(cells) >= width,
            any(simplified(cell) in names for cell in cells),
            len({cell for cell in cells if cell and not _UNIT.fullmatch(cell)}),
        )

    def plausible(cells: list[str]) -> bool:
        filled = sum(map(bool, cells))
        if re.match(COMMENT, cells[0]) and cells[0] != "#":
            return len(cells) == width and (width > 1 or simplified(cells[0]) in names)
        return filled * 2 >= width and (filled > 1 or len(cells) == width)

    candidates = [row for row in above if plausible(row[1])]
    full = [row for row in candidates if len(row[1]) >= width] or candidates
    return max(full, key=rank, default=None)
