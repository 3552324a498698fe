"""Numbers, categories and missing values as people spell them."""

import contextlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from hdcast.errors import HdcastError

# In a column of categories, "none" and "error" are values.
MISSING_TEXT = set("|-|--|---|\u2013|\u2014|?|na|n/a|n.a.|#n/a|<na>|nan|null|\\n".split("|"))
MISSING_TEXT |= {"unavailable"}
MISSING_NUMBER = set("none nil nat -nan missing unknown undefined . inf -inf ovf".split())
MISSING_NUMBER |= MISSING_TEXT
SENTINELS = (-999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0, -7999.0, -6999.0)

_DIGITS = r"(?:\d{1,3}(?:[.,' \u00a0\u202f\u2019]\d{3})+(?:[.,]\d+)?|\d+[.,]?\d*|[.,]\d+)"
NUMBER = rf"[-+\u2212\u2013(]?{_DIGITS}(?:[eE][-+]?\d+)?[-)]?"
QUANTITY = rf"([$€£]?) ?({NUMBER})\s?((?:[%°µμ$€£\ufffd]|[A-Za-z])[A-Za-z/²³]{{0,6}}[23]?)?"
UNIT = (
    r"Â?[°º*\ufffd] ?[CFK]?|%(?: ?[rR][hH]?)?|deg(?:rees?)? ?[CF]?|Celsius|Fahrenheit|[CFK]|[hk]?Pa"
    r"|m?bar|mb|inHg|pp[mb]|lux|lx|dBm?|rpm|[kM]?Ohms?|[µum]g/m[3³]|m/s|km/h|[mck]?(?:[smgVAW]|Wh|Hz)"
)
EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 and 1.234
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+(?:[{mark}]\d*)?$"
_SIGNS = {chr(0xFEE0 + ord(sign)): sign for sign in "0123456789.,-+"}  # full width
_SIGNS |= {"\u2212": "-", "\u2013": "-"}
SAMPLE_CELLS = 2000


def spread(column: pl.Series) -> pl.Series:
    """Some filled cells from all over a column."""
    filled = column.drop_nulls()
    step = len(filled) // SAMPLE_CELLS + 1
    return filled.gather_every(step) if step > 1 else filled


@dataclass(frozen=True)
class Spelling:
    """How one table writes its values."""

    decimal: str | None = None
    missing: tuple[str, ...] = ()

    def numbers(self, cells: pl.Series, unit: str = "") -> tuple[np.ndarray, pl.Series]:
        """The values, NaN where there is none, and the cells that could not be read."""
        values = cells.cast(pl.Float64, strict=False)
        array, unreadable = values.to_numpy(writable=True), pl.Series(dtype=pl.String)
        commas = self.decimal == ","
        if cells.dtype == pl.String and (commas or values.null_count() > cells.null_count()):
            odd = values.is_null() & cells.is_not_null()
            odd = odd | cells.str.contains(".", literal=True).fill_null(False) if commas else odd
            array[odd.to_numpy()] = repaired = self._respelled(text := cells.filter(odd), unit)
            unreadable = self._present(text.filter(repaired.is_null()), MISSING_NUMBER)
        array[~np.isfinite(array)] = np.nan
        for word in self.missing:
            with contextlib.suppress(ValueError):
                array[array == float(word.replace(",", "."))] = np.nan
        return array, unreadable

    def categories(self, cells: pl.Series) -> np.ndarray:
        text = cells.cast(pl.String)
        names = self._present(text.drop_nulls().unique(), MISSING_TEXT)
        codes = text.replace_strict(names, pl.Series(range(len(names))), default=len(names))
        return np.array([*names, None], object)[codes.to_numpy().astype(np.intp)]

    def unit_if_numeric(self, cells: pl.Series) -> str | None:
        """The unit that the cells carry, usually "", or None if most of them are text."""
        if cells.dtype != pl.String:
            return "" if cells.dtype.is_numeric() or cells.dtype == pl.Boolean else None
        sample = spread(cells)
        if sample.cast(pl.Float64, strict=False).null_count() == 0:
            return ""
        sample = self._present(sample, MISSING_NUMBER)
        parts = sample.str.extract_groups(f"^{QUANTITY}$").struct.unnest()
        units = (parts["1"] + parts["3"].fill_null("")).drop_nulls()
        if len(units) * 2 < len(sample):
            return None
        named = units.filter(units != "")
        if len(named) * 2 <= len(units):
            return ""
        return str(named.mode().max()) if named.str.to_lowercase().n_unique() == 1 else None

    def _present(self, text: pl.Series, missing: set[str]) -> pl.Series:
        words = [*missing, *map(str.lower, self.missing)]
        return text.filter(~text.str.to_lowercase().is_in(words))

    def _respelled(self, text: pl.Series, unit: str) -> pl.Series:
        text = _plain_signs(text, unit)
        unclear = text.filter(text.str.contains(EITHER_WAY) & text.str.contains(","))
        if self.decimal is None and len(unclear):
            raise _ambiguous(unclear[0])
        for group, mark in (",.", ".,"):
            grouped = text.str.contains(_GROUPED.format(group=group, mark=mark))
            if group == (self.decimal or "."):
                grouped &= ~text.str.contains(EITHER_WAY)
            if grouped.any():
                text = text.str.replace_all(group, "", literal=True).zip_with(grouped, text)
        return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _plain_signs(text: pl.Series, unit: str = "") -> pl.Series:
    """Leave only ASCII digits, a leading sign, points and commas in cells that are numbers."""
    if not text.str.contains(r"[^-0-9.,]|.-").any():
        return text
    text = text.str.strip_prefix(unit).str.strip_suffix(unit).str.strip_chars()
    text = text.str.replace_many(_SIGNS).str.replace_all(r"['\s\u2019](\d{3})\b", "${1}")
    return text.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")


def find_decimal(columns: list[pl.Series], separator: str, given: str | None) -> str | None:
    """The decimal mark that the cells prove. `given` decides only where they do not."""
    samples = [spread(column) for column in columns if column.dtype == pl.String]
    if not samples:
        return given
    cells = _plain_signs(pl.concat(samples).str.extract(f"^{QUANTITY}$", 2).drop_nulls())
    either_way = cells.str.contains(EITHER_WAY)
    unclear, clear = cells.filter(either_way), cells.filter(~either_way)
    commas = clear.str.contains(r"^[^,]*,[^,.]*$|^[^,]*\..*\.[^,]*$").sum()
    points = clear.str.contains(r"^[^.]*\.[^,.]*$|^[^.]*,.*,[^.]*$").sum()
    if commas != points:
        return "," if commas > points else "."
    # 1.234 beside 987, with no 12.3 anywhere, may well be a whole number.
    for sample in samples if len(unclear) else ():
        marked = sample.filter(sample.str.contains(EITHER_WAY))
        if len(marked) and sample.str.contains(r"^[1-9]\d\d$").any():
            if given is None:
                raise _ambiguous(marked[0])
            return given
    if separator == "," and not unclear.str.contains(",").any():
        return "." if len(unclear) or given == "." else None
    return given


def find_sentinels(values: np.ndarray) -> list[str]:
    """Loggers' usual codes for "no reading" that lie far below all the other values."""
    coded = np.isin(values, SENTINELS)
    if not coded.any() or len(others := values[~coded & ~np.isnan(values)]) < 5:
        return []
    low, high = np.quantile(others, [0, 0.99])
    far = min(low - 100, low * 2) if low >= 0 else low - max(high - low, 100)
    return [f"{value:g}" for value in np.unique(values[coded]) if value < far]


def _ambiguous(cell: str) -> HdcastError:
    return HdcastError(
        f"{cell!r} could have a decimal mark or a thousands separator; "
        "set --decimal , or --decimal ."
    )
