"""Finding the separator, the first data row and the columns' names among a file's first lines."""

import csv
import re
import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest

from hdcast.errors import HdcastError
from hdcast.logs import limits
from hdcast.logs.dates import ANY_STAMP
from hdcast.logs.log import Request
from hdcast.logs.names import listed, named_like, simplified, unique_names
from hdcast.logs.numbers import MISSING_NUMBER, NUMBER, QUANTITY, UNIT
from hdcast.logs.text import QUOTED_LINES

ONE_COLUMN, SPACES = "\x1f", " "  # no text holds the first of these separators
COMMENT = r"^\s*(?:#(?:[^A-Z]|[A-Z][a-z]|$)|//|```)"  # but not #N/A or #DIV/0!
HALF_DAY = r"(:\d\d) ([AaPp][Mm])\b"  # a space that does not part cells
_RULE = r"[-=_+| ]*[-=_]{5}[-=_+| ]*"
_UNIT = re.compile(rf"[(\[].*[)\]]|.?[°%].*|{UNIT}|units?", re.IGNORECASE)
_TIMELY = r".*(?:time|dat[aeou]|stamp|zeit|tijd|fecha|hour|hora|heure|day|period|utc).*|ts?|when"
_COUNTING = r"|.*(?:id|index|no|nr|num|number|count|sample|record|row|step|year|sec|min).?|[ink]"
_KINDS = {"number": f"{NUMBER}$", "time": ANY_STAMP, "quantity": f"{QUANTITY}$"}
_SAMPLE_CELLS = 5000


@lru_cache(maxsize=4096)
def _kind(cell: str) -> str:
    if cell.lower() in MISSING_NUMBER:
        return "missing"
    cell = unicodedata.normalize("NFKC", cell)
    return next((k for k in _KINDS if len(cell) <= 80 and re.match(_KINDS[k], cell)), "word")


def records(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line and cells. A stray quote spoils only its own line."""
    at = 0
    while at < len(lines):
        line, is_open = lines[at], lines[at].count('"') % 2 == 1
        if separator == SPACES:
            line = re.sub(HALF_DAY, r"\1\2", line).replace("\t", " ").strip()
        parts = (part + "\n" for part in [line, *lines[at + 1 : at + QUOTED_LINES * is_open]])
        reader = csv.reader(parts, delimiter=separator, skipinitialspace=True, strict=is_open)
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = line.replace('"', "").split(separator), 1
        yield at, [cell.strip() for cell in cells]
        at += used


class Layout:
    """`names` stays empty if the lines hold no data row. `stamp` is like what preceded each."""

    def __init__(self, lines: list[str], request: Request, stamp: str) -> None:
        wanted = (*request.target, *(request.inputs or ()))
        simple = {simplified(part) for name in wanted for part in (name, *name.split(","))}
        self.wanted = {name for name in simple if name and not name.isdecimal()}
        self.stamp, self.separator = stamp, _find_separator(lines, self.wanted, request.decimal)
        self.names: list[str] = []
        self.notes: list[str] = []
        found = dict(records(lines, self.separator))
        places = [at for at in found if any(found[at]) and not re.fullmatch(_RULE, lines[at])]
        rows, texts = [found[at] for at in places], [lines[at] for at in places]
        limits.check(max(map(len, rows), default=0), "columns")
        body = [[] if re.match(COMMENT, lines[at]) else found[at] for at in places]
        self.kinds = _column_kinds(list(filter(None, body)))
        self.starts_with_value = bool(self.kinds) and self.kinds[0] in _KINDS
        start = _first_data_row(body, self.kinds) if self.kinds else _first_blank_row(rows, request)
        if start is None:
            return
        # A row like -,-,- gives units, in a file that marks no missing value that way.
        dashes = set(rows[start]) - {""} == {"-"} and sum("-" in r for r in rows[start:]) == 1
        start += dashes and start + 1 < len(rows) if start else _numbers_as_names(rows[:6])
        self.first_data_line, self.data, self.texts = places[start], rows[start:], texts[start:]
        widths = sorted(max(at for at, cell in enumerate(row, 1) if cell) for row in self.data)
        self.width = widths[len(widths) // 2]
        # As a spreadsheet saves a single column, unless every other line is empty.
        close = len(widths) < 4 or places[-1] - places[start] < 2 * (len(widths) - 1)
        self.empty_lines_are_cells = self.separator == ONE_COLUMN and close and not stamp
        header = self._header(rows[:start], texts[:start])
        self.above = texts[:start] if header else []
        # A stamp that was cut off takes any surplus names of a time.
        timely = named_like(_TIMELY, header[: max(len(header) - self.width, 0)]) if stamp else []
        first = [" ".join(timely) or ("stamp" if header else "1")] if stamp else []
        names = self._placed(header[len(timely) :]) if header else self._numbers()
        self.names = unique_names(first + names)

    def _header(self, above: list[list[str]], texts: list[str]) -> list[str]:
        if self.separator == SPACES:
            above = list(map(self._regrouped, above, texts))
        plausible = [at for at, cells in enumerate(above) if self._is_plausible(cells)]
        header, used = [], []
        if plausible:
            at = max(plausible, key=lambda at: self._rank(above[at]))
            header, used = above[at], [texts[at]]
            for pair in (slice(at - 1, at + 1), slice(at, at + 2)):
                joined = [" ".join(two).strip() for two in zip_longest(*above[pair], fillvalue="")]
                if len(used) == 1 and self._is_better(joined, header):
                    header, used = joined, texts[pair]
        if others := [text for text in texts if text not in used]:
            self.notes.append(f"ignored title, unit or comment lines: {listed(others, 3)}")
        return [re.sub(r"^(?:#|//) *(?=\w)", "", cell) for cell in header[:1]] + header[1:]

    def _numbers(self) -> list[str]:
        self.notes.append("no header: the columns are numbered from 1")
        widths = Counter(map(len, self.data))
        width = max(w for w, count in widths.items() if count * 10 >= max(widths.values()))
        # Where spaces part the cells, each word of a stamp has a number.
        first = 1 + (len(self.stamp.split()) if self.separator in " \x1f" else bool(self.stamp))
        return [str(n) for n in range(first, first + width)]

    def _found(self, cells: list[str]) -> int:
        without_units = (re.sub(r"[(\[].*", "", cell) for cell in cells)
        return len(self.wanted & set(map(simplified, (*cells, *without_units))))

    def _is_plausible(self, cells: list[str]) -> bool:
        filled, fits = sum(map(bool, cells)), len(cells) == self.width
        if re.match(COMMENT, cells[0]) and cells[0] != "#":
            return fits and (self.width > 1 or self._found(cells) > 0)
        return (filled * 2 >= self.width or self._found(cells) > 0) and (filled > 1 or fits)

    def _rank(self, cells: list[str]) -> tuple[int, ...]:
        is_note = cells[0] == "TOA5" or re.match(r"#\w|# ", cells[0])
        distinct = {cell for cell in cells if cell and not _UNIT.fullmatch(cell)}
        return len(cells) >= self.width, not is_note, self._found(cells) > 0, len(distinct)

    def _is_better(self, joined: list[str], cells: list[str]) -> bool:
        """Whether names over two lines are the ones asked for, or tell more columns apart."""
        asked = self._found(unique_names(cells))  # perhaps as "temp (column 3)"
        apart = len({name for name, cell in zip(joined, cells, strict=False) if cell})
        clearer = apart > len(set(cells) - {""}) and asked <= self._found(cells)
        return len(joined) == len(cells) and (clearer or self._found(joined) > asked)

    def _regrouped(self, words: list[str], text: str) -> list[str]:
        """The cells of a line above columns that spaces part, where names may have spaces too."""
        if words[0] == "#" and len(words) > self.width:
            words, text = words[1:], text.replace("#", " ", 1)
        wide_apart = re.split(r"\s\s+|\t", text.strip())
        for cells in (words, wide_apart, re.split(r"\s+(?![\s(\[°%]|[CF]\b)", text.strip())):
            if len(cells) == self.width:
                return cells
        ink = "".join(map(max, zip_longest(*self.texts[:50], fillvalue=" ")))
        spans = [match.span() for match in re.finditer(r"\S+", ink)]
        if len(spans) != self.width or len(wide_apart) < 2:
            return words
        cells, ends = [""] * self.width, {}
        for word in re.finditer(r"\S+", text):  # aligned right: a word joins the next cell to end
            at = min(bisect([end for _, end in spans], word.start()), self.width - 1)
            cells[at], ends[at] = f"{cells[at]} {word[0]}".strip(), word.end()
        return cells if all(end > spans[at][0] for at, end in ends.items()) else words

    def _placed(self, names: list[str]) -> list[str]:
        """The names over their columns, which may be more or fewer."""
        if not names[-1] and len(self.data[0]) > len(names):  # every line ends in a separator
            names = names[:-1]
        extra, given = self.width - len(names), list(filter(None, names))
        filled = [any(column) for column in zip_longest(*self.data)]
        if extra and self.separator == "\t" and sum(filled) == len(given):  # tabs that only align
            return [given.pop(0) if is_filled else "" for is_filled in filled]
        if extra <= 0 and (self.separator != SPACES or len(filled) >= len(names)):
            return names
        times = [*(kind == "time" for kind in self.kinds), False].index(False)
        timely = len(named_like(_TIMELY, names[:times]))
        row_names = extra == 1 and not times and self._has_row_names(names)
        lead = 1 if row_names else min(times - timely, extra)
        if extra < 0 or (lead < extra and (self._may_be_cut(names) or (lead and not timely))):
            raise HdcastError(
                f"the header names {len(names)} columns, but the rows have {self.width}; give each "
                "column one name, and quote what holds the separator, such as decimal commas"
            )
        self.notes.append(f"columns without a name: {lead} in front, {extra - lead} at the end")
        return names[:timely] + [""] * lead + names[timely:] + [""] * (extra - lead)

    def _has_row_names(self, names: list[str]) -> bool:
        """As R and pandas write them: before the stamps, quoted and all different, or counting."""
        labels, seconds = ([row[at] for row in self.data if row[1:]] for at in (0, 1))
        if named_like(_TIMELY, names[:1]):
            return self.kinds[1:2] == ["time"] or seconds == sorted(set(seconds))
        if self.texts[0][0] == '"' and self.texts[0].count('"') < 2 * self.width:
            return len(set(labels)) == len(labels)
        counting = any(labels == [str(n + first) for n in range(len(labels))] for first in (0, 1))
        return counting and not named_like(_COUNTING, names[:1])

    def _may_be_cut(self, names: list[str]) -> bool:
        """Whether the surplus cells could come from a separator within a value."""
        cut_date = self.kinds[:1] == ["word"] and named_like(_TIMELY, names[:1])
        if cut_date or self.kinds.count("word") > (self.separator != SPACES):
            return True
        thousands = all(re.search(r"(^|,)\d{1,3},\d{3}(\.|,|$)", text) for text in self.texts)
        decimals = not any(re.search(r"(^|,)\W?\d+\.\d+\W?(,|$)|, ", text) for text in self.texts)
        few = self.width <= 2 * len(names) - self.kinds.count("time")
        return self.separator == "," and (thousands or (decimals and few))


def _find_separator(lines: list[str], names: set[str], decimal: str | None) -> str:
    """The one that gives a header with a wanted name, and most digits in numbers and times."""
    lines = [x[:2000] for x in lines if re.search(r'[\w"]', x) and not re.match(COMMENT, x)]
    later = lines[len(lines) // 2 :][:40]
    if later and all(_kind(line.strip(' "')) in ("number", "missing") for line in later):
        words = [line for line in lines[:40] if _kind(line) == "word"]
        named = any(simplified(line) in names and "," not in line for line in words)
        if named or (decimal == "," and not any(re.search("[,; ]", line) for line in words)):
            return ONE_COLUMN

    def score(separator: str) -> tuple[bool, int]:
        rows = [cells for _, cells in records(lines if len(lines) < 40 else later, separator)]
        rows = rows[len(rows) // 2 :]
        if separator != ONE_COLUMN and sum(len(cells) > 1 for cells in rows) * 2 <= len(rows):
            return False, -1
        widths = set(map(len, rows))
        top = (cells for _, cells in records(lines[:10], separator) if len(cells) in widths)
        headed = any(simplified(cell) in names for cells in top for cell in cells)
        values = "".join(cell for cells in rows for cell in cells if _kind(cell) in _KINDS)
        digits = sum(map(str.isdecimal, values))
        return headed and digits > 0 and separator != SPACES, digits

    return max(["\t", ";", "|", ",", ONE_COLUMN, SPACES], key=score)


def _column_kinds(rows: list[list[str]]) -> list[str]:
    """Each column's usual kind, or nothing if no column holds values."""
    sample = rows[len(rows) // 2 :]
    width = Counter(map(len, sample)).most_common(1)[0][0] if sample else 0
    columns = zip_longest(*sample[:: len(sample) * width // _SAMPLE_CELLS + 1], fillvalue="")
    seen = [Counter(kind for kind in map(_kind, cells) if kind != "missing") for cells in columns]
    # Among a few rows, one value outweighs a title or a header.
    kinds = [max(s, key=lambda k: s[k] * (3 if k in _KINDS else 1), default="number") for s in seen]
    valued = any(kind in _KINDS and counts for kind, counts in zip(kinds, seen, strict=True))
    return kinds[:width] if valued else []


def _first_data_row(rows: list[list[str]], kinds: list[str]) -> int | None:
    def tally(cells: list[str]) -> tuple[int, int]:
        """How many cells fit their column, and how many are words where values belong."""
        pairs = [(_kind(c), k) for c, k in zip(cells, kinds, strict=False) if k in _KINDS]
        fitting = sum(found == kind for found, kind in pairs)
        stamps = {found for found, kind in pairs if kind == "time"}
        undated = stamps and not (stamps == {"missing"} and fitting)
        if "time" not in stamps and (undated or len(cells) * 2 < len(kinds)):
            return 0, 1
        return fitting, sum(found not in (kind, "missing", "number") for found, kind in pairs)

    def is_names(cells: list[str]) -> bool:
        return sum(_kind(cell) == "word" for cell in cells) * 2 > len(kinds)

    for start, cells in enumerate(rows):
        fitting, misfits = tally(cells)
        if fitting <= misfits:
            continue
        # A lone date or number above the header belongs to the title.
        lone = len(kinds) > 1 == sum(map(bool, cells)) and not any(map(is_names, rows[:start]))
        if lone and any(is_names(row) and not tally(row)[0] for row in rows[start : start + 9]):
            continue
        # Rows just above that have a value, or only missing ones, are data with bad cells.
        while start and (not (above := tally(rows[start - 1]))[1] or (above[0] and start > 1)):
            start -= 1
        return start
    return None


def _first_blank_row(rows: list[list[str]], request: Request) -> int | None:
    """A model's rows may be all categories, and a live stream may open with missing readings."""
    if not request.timed and request.text and request.text == request.inputs:
        return 1 if len(rows) > 1 else None
    missing = (at for at, cells in enumerate(rows) if set(map(_kind, cells)) == {"missing"})
    return next((at for at in missing if request.resolved and "-" not in rows[at]), None)


def _numbers_as_names(rows: list[list[str]]) -> bool:
    """Whether the first row is like 0,1,3,4: whole numbers that rise, unlike the rows below."""
    labels = next((at for at, cell in enumerate(rows[0]) if _kind(cell) in _KINDS), 0)
    whole = [[int(c) for c in row[labels:] if re.fullmatch(r"[0-9]{1,9}", c)] for row in rows]
    rising = [1 < len(row) == len(rows[0]) - labels and row == sorted(set(row)) for row in whole]
    counting = len(whole[0]) > 7 or whole[0] == list(range(len(whole[0])))
    return counting and rising[0] and len(rows) > 1 and not any(rising[1:])
