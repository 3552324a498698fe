"""What a program prints among its messages: `Label: value` pairs, or a JSON object a line."""

import re
from collections.abc import Iterator

import polars as pl

from hdcast.logs.audit import Audit
from hdcast.logs.dates import DATE
from hdcast.logs.formats import flattened, readable
from hdcast.logs.layout import COMMENT
from hdcast.logs.log import Request
from hdcast.logs.names import Names
from hdcast.logs.numbers import UNIT
from hdcast.logs.text import Lines

_CLOCK = r"\d\d?:\d\d?(?::\d\d?(?:\.\d+|,\d{3} )?)?(?: ?[AP]M\b)?(?:Z| UTC| ?[-+]\d\d:?[03]0\b)?"
_DATED = rf"(?:{DATE}|\d{{8}})(?:[T_]|,? +(?:- |\(\w+\) )?){_CLOCK}"
_CTIME = r"(?:[A-Z][a-z]{2} ){2} ?\d\d? [\d:]{8} [A-Z ]*\d{4}"
_STAMP = rf"{_CTIME}|{_DATED}|{_CLOCK}|\d{{10}}[\d.]*"
# A stamp that starts a line, perhaps after a level or a yearless date, or a whole one elsewhere.
_LEAD = r"^[\s\[(<]*(?:[A-Z]{4,7}\W+|[A-Z][a-z]{2} +\d\d? )??"
_WITH_STAMP = rf"{_LEAD}(?:{_STAMP})|(?:\w+ ?[:=] ?|\b){_DATED}"
_PAIR = (
    r"\s*[:=]\s*,?(?:0x\w+|\d[\d-]*[A-Fa-f][\dA-Fa-f]{4,}"
    r"|[-+]?\.?\d(?:[-.,:/]?\d|[eE][-+]?\d|[T ]\d\d:\d\d)*"
    r"""|(?i:-?nan|inf|ovf|none|null|on|off|true|false)\b|"[^"]*"|'[^']*'"""
    r"|[A-Za-z][\w /-]{0,30}?(?:[,;|\t]|  |$))|=[A-Za-z][\w-]*"
)
# Between two values: the first one's unit, the same in other units, and the second one's label.
_BETWEEN = re.compile(
    rf"\s?((?:{UNIT})(?=\W))?(?:[\s,/(]*[-+]?\d[\d.]*\s?(?:{UNIT})?(?=[\s,;)|]))*(.*)"
)
_NOT_LABEL = re.compile(
    r"[(\[] *\d[\d.]{2,}[)\]]|^[\W\d]*\d\b|->| - |INFO|DEBUG|[\[\]{}'\",;|:<>*]"
    r"|(?i:reading|sample|measurement|packet|message|loop|cycle) ?#?\d+(?=\W+\w)"
)
_OBJECT = r'^[^{"]*\{\s*".*\}[\s,]*$'
_LABELLED_NUMBER = r"\pL[^:=,;]*[:=]\s*,?(?:[-+]?\.?\d|nan)"
_BARE_NUMBER = r"^\W*\d|[,;|\t]\W*\d[\d.]*\W*(?:[,;|\t]|$)"
_NOT_JSON = r"([:,\[] ?)-?(?:nan|NaN|inf|Infinity)\b"
_HELD_LINES = 200


def split_stamps(lines: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The stamp that a terminal or a logger put before each line, and the rest of the line."""
    lines = lines.str.replace_all(r"\x1b\[[\d;]*m", "")  # colours
    stamps = lines.str.extract(_WITH_STAMP, 0).str.extract(_STAMP, 0).str.strip_chars()
    return stamps.alias("stamp"), lines.str.replace(_WITH_STAMP, "")


def find_form(head: pl.Series, request: Request) -> str | None:
    """Whether most values stand in "objects", under "labels", or under "other labels" only."""
    lines = split_stamps(head.filter(~head.str.contains(COMMENT)))[1]
    lines = lines.str.replace_all(r"(?:\dT| )\d\d?:\d\d[:\s,;]", " ")
    paired = lines.str.contains(_LABELLED_NUMBER)
    tabular, others = (bare := lines.str.contains(_BARE_NUMBER)) & ~paired, lines.filter(~paired)
    if lines.str.contains(_OBJECT).sum() > max(tabular.sum(), paired.sum() / 2):
        return "objects"
    if paired.sum() <= tabular.sum() or "".join(request.target).isdecimal():
        return None
    # A table's cells may hold labels too, but its header has the target.
    headers = others.filter(others.str.contains(f"(?i){pl.escape_regex(''.join(request.target))}"))
    has_cells = bare.sum() * 2 > paired.sum()
    if has_cells and headers.str.contains("[,;\t]").any():
        return None
    if any(_wanted(_pairs(lines, request)["label"], request)):
        return "labels"
    return None if has_cells or (len(headers) and request.target) else "other labels"


def from_objects(blocks: Lines, audit: Audit) -> Iterator[pl.DataFrame]:
    for lines in blocks:
        stamps, rest = split_stamps(lines.str.replace(r"\{.*", ""))
        objects = lines.str.replace_all(r"^[^{]+|,\s*$", "").str.replace(r",\s*\}$", "}")
        objects = objects.str.replace_all(_NOT_JSON, "${1}null")
        whole = objects.str.json_path_match("$").is_not_null()
        audit.count("message or broken lines, ignored", (~whole & (lines != "")).sum())
        if whole.any():
            with readable("JSON Lines file"):
                text = objects.filter(whole).str.join("\n").item().encode()
                frame = flattened(pl.read_ndjson(text, infer_schema_length=None))
            topics = rest.str.strip_chars(" ->]:=").replace("", None).alias("line")
            yield _beside(pl.DataFrame([stamps, topics]).filter(whole), frame)


def from_labels(blocks: Lines, request: Request, audit: Audit) -> Iterator[pl.DataFrame]:
    """A row for each reading of the target, with the values that were printed along with it."""
    held, any_wanted = pl.Series(dtype=pl.String), False
    while (block := next(blocks, None)) is not None or len(held):
        lines = held if block is None else pl.concat([held, block])
        stamps, rest = split_stamps(lines)
        pairs = _pairs(rest, request).with_columns(stamp=pl.lit(stamps.forward_fill()).gather("at"))
        targets, inputs = _wanted(pairs["label"], request)
        any_wanted |= bool(targets or inputs)
        is_key = pl.col("label").is_in(targets or inputs) | (not any_wanted)
        pairs = _in_rows(pairs).filter(is_key.any().over("row"))
        last_row = pl.col("row") == pl.col("row").max()
        found = pairs.filter(last_row)["label"].is_in([*targets, *inputs]).sum()
        if (
            block is not None
            and any_wanted
            and found < len(request.target) + len(request.inputs or ())
        ):
            pairs = pairs.filter(~last_row)  # the rest of it may still come
        done = max(pairs["at"].tail(1).sum() + bool(len(pairs)), len(lines) - _HELD_LINES)
        held = lines[len(lines) if block is None else int(done) :]
        written = (lines[: len(lines) - len(held)] != "").sum()
        audit.count("message lines, ignored", written - pairs["at"].n_unique())
        if len(pairs):
            origins = pairs.filter(is_key).unique("row", keep="first").sort("row")
            values = pairs.select(pl.col("row").alias(""), "label", "value").sort("")
            values = values.pivot("label", index="", aggregate_function="first").drop("")
            yield _beside(origins.select("stamp", "line"), values)


def _beside(origins: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    if origins["stamp"].n_unique() * 20 < len(origins):  # from a banner, and not a clock
        origins = origins.drop("stamp")
    return pl.DataFrame([*(c for c in origins if c.count() and c.name not in values), *values])


def _wanted(labels: pl.Series, request: Request) -> list[list[str]]:
    """The labels of the targets, and those of the inputs."""
    names = Names(labels.unique(maintain_order=True).to_list(), request.resolved, labels=True)
    both = (names.split(request.target), names.split(request.inputs or ()))
    return [list(filter(None, map(names.find, wanted))) for wanted in both]


def _unit_and_label(text: str) -> tuple[str, str | None]:
    unit, label = _BETWEEN.match(text).groups("")  # type: ignore[union-attr]
    label = " ".join(_NOT_LABEL.sub(" ", label).split()).strip("-. ").lstrip(") ")
    return re.sub("[^ -~]|[*]", "", unit), label or None


def _pairs(lines: pl.Series, request: Request) -> pl.DataFrame:
    """Each value with its label, its line's number ("at") and that line's first label ("line")."""
    marked = ("|" + lines.str.replace_all(_PAIR, "\x1f${0}\x1e") + " ").str.split("\x1e")
    parts = marked.to_frame("part").with_row_index("at").explode("part")
    between, value = parts["part"].str.split_exact("\x1f", 1).struct.unnest()
    texts = between.unique()
    meanings = pl.DataFrame(map(_unit_and_label, texts), {"unit": str, "label": str}, orient="row")
    units, labels = meanings[between.replace_strict(texts, range(len(texts)))]
    value = value.str.strip_chars(" \t:=,;|\"'")
    pairs = parts.select("at", label=labels, unit=units.shift(-1), value=value).drop_nulls()
    label, unit = pl.col("label"), pl.col("unit")
    wanted, least = [*request.target, *(request.inputs or ())], 3 if len(lines) > 50 else 1
    # One label may stand for several things: in two units, or twice in a line.
    with_unit = (label + " " + unit).str.strip_chars()
    by_unit = (unit.filter(unit != "").n_unique().over("label") > 1) | with_unit.is_in(wanted)
    pairs = pairs.with_columns(pl.when(by_unit).then(with_unit).otherwise(label))
    once, nth = pl.len().over("at", "label") == 1, label.cum_count().over("at", "label")
    pairs = pairs.with_columns(pl.when(once).then(label).otherwise(pl.format("{} {}", label, nth)))
    usual = (pl.len().over("label") >= least) | label.is_in(wanted)  # not from a message or noise
    return pairs.filter(usual).with_columns(line=label.first().over("at"))


def _in_rows(pairs: pl.DataFrame) -> pl.DataFrame:
    """A row begins with the kind of line that usually follows a pause, or where a label recurs."""
    at, second = pl.col("at"), pl.col("stamp").str.replace(r"[.,]\d+$", "")
    pause = (at.diff() > 1).fill_null(True) + second.ne_missing(second.shift()).cast(pl.Int8)
    kinds = pairs.select("line", pause=pause).filter(pairs["at"].is_first_distinct())
    usual = kinds.group_by("line", maintain_order=True).agg(pl.len(), pl.mean("pause").round(1))
    usual = usual.filter(pl.col("len") * 2 > pl.col("len").max())
    opening = usual.filter(pl.col("pause") == pl.col("pause").max())["line"].head(1).to_list()
    cycle = (at.is_first_distinct() & pl.col("line").is_in(opening)).cum_sum()
    pairs = pairs.with_columns(cycle=cycle).with_columns(turn=at.cum_count().over("cycle", "label"))
    pairs = pairs.with_columns(pl.col("turn").max().over("at"))
    return pairs.with_columns(row=at.min().over("cycle", "turn"))
