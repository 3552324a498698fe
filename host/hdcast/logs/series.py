"""Finding the columns that say which series a row belongs to."""

import numpy as np
import polars as pl

from hdcast.errors import HdcastError
from hdcast.logs.names import listed, named_like

SURE_NAME = r"entityid|field|uniqueid|statisticid|(?:series|sensor|device|station)(?:id|name)?"
_LIKELY_NAME = (
    r"id|name|topic|tag|line|model|mac|addr(?:ess)?"
    r"|(?:item|node|meter|probe|site|room|location|channel|store|host)(?:id|name)?"
)


def labels(block: pl.DataFrame, columns: list[str]) -> pl.Series:
    parts = [block[name] for name in columns]
    texts = [p if p.dtype == pl.String else p.cast(pl.String).str.strip_suffix(".0") for p in parts]
    return pl.select(pl.concat_str(texts, separator="/")).to_series()


def varying(sample: pl.DataFrame, names: list[str]) -> list[str]:
    counts = {name: sample[name].drop_nulls().n_unique() for name in names}
    return [name for name, count in counts.items() if 2 <= count <= len(sample) // 2]


def alternates(cells: pl.Series) -> bool:
    return cells.n_unique() <= 16 and (cells != cells.shift()).sum() > 0.9 * (len(cells) - 1)


def find_series(
    sample: pl.DataFrame, free: list[str], text: list[str], times: pl.Series, readings: pl.Series
) -> list[str]:
    """The columns that are named like an id, explain why stamps repeat, or take turns."""
    sure = varying(sample, named_like(SURE_NAME, free))
    named = [*sure, *varying(sample, named_like(_LIKELY_NAME, free))]
    labelling = list(dict.fromkeys([*named, *varying(sample, text)]))

    def distinct(*columns: pl.Series) -> int:
        frame = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
        return frame.filter(times.is_not_null()).n_unique()

    def clashes(*columns: pl.Series) -> int:
        """How many readings would be lost, as another one has their stamp."""
        return distinct(times, *columns, readings) - distinct(times, *columns)

    if sure and len(labelling) == 1:
        return sure
    times = times.fill_nan(None)
    rows, stamps = times.count(), times.drop_nulls().n_unique()
    lost = clashes() if stamps < 0.95 * rows else 0
    if lost <= 0.05 * rows:
        taking_turns = (n for n in labelling if _take_turns(times, sample[n], n in named))
        return sure[:1] or sorted(taking_turns, key=lambda name: -sample[name].n_unique())[:1]

    def explains(names: list[str]) -> bool:
        columns = [sample[name] for name in names]
        # A category or a measurement may split repeats too, but each value has few of the stamps.
        share = rows / max(distinct(*columns), 1) / stamps
        likely = set(names) <= set(named) or share > (0.15 if set(names) <= set(text) else 0.6)
        return likely and clashes(*columns) <= 0.1 * lost

    found = [name for name in labelling if explains([name])]
    if not found and len(labelling) > 1 and explains(labelling):
        return labelling
    found = found or [name for name in varying(sample, free) if explains([name])] or sure[:1]
    if not found and lost - readings.null_count() > 0.3 * rows and rows > 20:
        raise HdcastError(
            f"{lost:,} of {rows:,} rows repeat an earlier stamp with another reading; name the "
            "column that tells series apart with --series, or set --time none to use every row, "
            "or --series none to use the first of each stamp"
        )
    columns = [sample[name] for name in found]
    if found[1:] and found[0] not in sure and distinct(*columns) > distinct(columns[0]):
        raise HdcastError(f"{listed(found)} could each name the series; set --series to one")
    return found[:1]


def _take_turns(times: pl.Series, labels: pl.Series, named: bool) -> bool:
    """Whether the labels alternate, and are named like ids or each keep a steadier pace."""
    rows = pl.DataFrame({"time": times, "label": labels}).drop_nulls().tail(100_000).sort("time")
    label, steps = pl.col("label"), pl.col("time").diff()

    def steadiness(steps: pl.Expr) -> float:
        usual = steps.filter(steps < 1.5 * steps.filter(steps > 0).quantile(0.25))
        return rows.select(usual.sum() / steps.sum()).item() or 0

    if not len(rows) or rows.select((label != label.shift()).sum()).item() < 0.3 * len(rows):
        return False
    return named or steadiness(steps.over(label)) > 2.5 * steadiness(steps)


def check_one_source(name: str, readings: np.ndarray) -> None:
    """Refuse a label whose values zigzag, as when several sensors print under it in turn."""
    values = readings[np.isfinite(readings)][:100_000]
    moves = [np.abs(values[lag:] - values[:-lag]).mean() for lag in range(1, 5) if len(values) > 20]
    if moves and min(moves) * 4 < moves[0]:
        raise HdcastError(
            f"the values of {name!r} take turns, as if several sensors print under that label; "
            "give each a label of its own, or set --series none if they are one series"
        )
