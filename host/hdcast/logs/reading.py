"""Turning a table's blocks into logs."""

import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hdcast.errors import HdcastError
from hdcast.logs import limits, series
from hdcast.logs.audit import Audit
from hdcast.logs.log import Log, Request
from hdcast.logs.plan import Plan, make_plan
from hdcast.logs.tables import OVERFULL, Block, Table, gather, height, is_path, open_table
from hdcast.logs.timeline import Times, time_order


def read(source: Any, request: Request) -> Log:
    table, plan = _planned(source, request)
    return _Reader(table, plan).whole()


def stream(source: Any, request: Request) -> Iterator[Log]:
    live = is_path(source) and os.fspath(source) == "-"
    table, plan = _planned(source, request, live)
    reader = _Reader(table, plan)
    if not live and plan.clock is not None:
        start = list(itertools.islice(table.blocks, 2))
        table.blocks = itertools.chain(start, table.blocks)
        # Finding out whether a file is sorted takes a first pass, which a pipe does not allow.
        if len(start) == 1 or not os.path.isfile(source) or not _is_sorted(source, request, plan):
            yield reader.whole()
            return
    for block in table.blocks:
        yield reader.convert(block, sort=False)


def _planned(source: Any, request: Request, live: bool = False) -> tuple[Table, Plan]:
    """Plan from the first block where a model's request leaves little open, else from all."""
    table = open_table(source, request)
    sample = next(table.blocks, None)
    if sample is None:
        raise HdcastError("the log has no data rows; check the file")
    if live or request.resolved:
        try:
            plan = make_plan(table, sample, request)
            table.blocks = itertools.chain([sample], table.blocks)
            return table, plan
        except HdcastError:
            if live:
                raise
    sample = gather(itertools.chain([sample], table.blocks))
    table.blocks = iter([sample])
    return table, make_plan(table, sample, request)


def _is_sorted(source: Any, request: Request, plan: Plan) -> bool:
    table = open_table(source, request)
    reader = _Reader(table, plan)
    latest = np.iinfo(np.int64).min
    for block in table.blocks:
        rows = reader.place(block)
        if rows.true is not None and len(rows.true):
            if rows.true[0] < latest or reader.order(rows) is not None:
                return False
            latest = rows.true.max()
    return True


@dataclasses.dataclass
class _Rows:
    """The rows of a block that get entries."""

    index: NDArray[np.intp]
    series: NDArray[np.int32]
    wall: Times | None = None
    true: Times | None = None
    local: bool = False

    def take(self, order: NDArray[np.intp]) -> "_Rows":
        wall, true = (None if time is None else time[order] for time in (self.wall, self.true))
        return _Rows(self.index[order], self.series[order], wall, true, self.local)


class _Reader:
    def __init__(self, table: Table, plan: Plan) -> None:
        self.table, self.plan = table, plan
        self.clock = plan.clock and dataclasses.replace(plan.clock)
        self.audit = Audit(table, plan)
        self.codes: dict[str, int] = {}
        self.rows_read = 0

    def whole(self) -> Log:
        log = self.convert(gather(self.table.blocks), sort=True)
        if not len(log):
            options = "--time and --series" if self.plan.series else "--time"
            raise HdcastError(f"no row can be used ({'; '.join(log.audit[1:])}); check {options}")
        return log

    def convert(self, block: Block, sort: bool) -> Log:
        plan, counts = self.plan, self.audit.counts
        rows = self.place(block)
        if sort and self._ends_in_totals(block, rows):
            rows = rows.take(np.arange(len(rows.index) - 1))
            counts["totals"] += 1
        if sort and (order := self.order(rows)) is not None:
            rows = rows.take(order)
        if rows.true is not None and rows.wall is not None:
            self.audit.add_times(rows.true, rows.wall, rows.series)
        overfull = np.zeros(len(rows.index), bool)
        if OVERFULL in block:
            overfull = block[OVERFULL].is_not_null().to_numpy()[rows.index]
            counts["overfull"] += int(overfull.sum())

        def values(columns: list[str]) -> NDArray[Any]:
            found = self._values(block, columns, rows.index)
            found[overfull] = None if found.dtype == object else np.nan
            return found

        width = max(len(plan.targets), 1)
        if plan.targets:
            target = values(list(plan.targets.values())).ravel()
            counts["missing"] += int(np.isnan(target).sum())
        else:
            target = np.full(len(rows.index), np.nan)
        inputs = {name: values([column])[:, 0] for name, column in plan.inputs.items()}
        wide = width > 1
        names = tuple(plan.targets) if wide else tuple(self.codes)
        first_row, self.rows_read = self.rows_read, self.rows_read + height(block)

        def melted(column: NDArray[Any]) -> NDArray[Any]:
            return np.repeat(column, width) if wide else column

        return Log(
            target=target,
            inputs={name: melted(column) for name, column in inputs.items()},
            time=None if rows.wall is None else melted(rows.wall),
            series=np.tile(np.arange(width, dtype=np.int32), len(overfull))
            if wide
            else rows.series,
            series_names=names,
            row=melted(rows.index + first_row),
            target_name="value" if wide else next(iter(plan.request.target), "value"),
            has_target=bool(plan.targets),
            wide=wide,
            period_ms=self.audit.period_ms,
            request=plan.request,
            audit=self.audit.lines(self.rows_read, len(names)),
            rows=range(first_row, self.rows_read),
        )

    def place(self, block: Block) -> _Rows:
        """Each usable row's time and series."""
        plan, audit = self.plan, self.audit
        keep = np.ones(height(block), bool)

        def skip(reason: str, mask: NDArray[np.bool_], shown: pl.Series | None = None) -> None:
            mask = mask & keep
            if mask.any():
                audit.counts[reason] += int(mask.sum())
                keep[mask] = False
                if shown is not None and (cell := shown[int(np.argmax(mask))]) is not None:
                    audit.examples.setdefault(reason, str(cell))

        if plan.events:
            noted = np.any([block[name].is_not_null().to_numpy() for name in plan.events], axis=0)
            skip("event", noted & block[next(iter(plan.targets.values()))].is_null().to_numpy())
        stamps = self.clock.read(block) if self.clock else None
        if self.clock and stamps:
            skip("timeless", np.isnan(stamps.wall), block[self.clock.columns[0]])
        labels = series.labels(block, plan.series) if plan.series else None
        if labels is not None:
            skip("nameless", labels.is_null().to_numpy())
            if plan.only is not None:
                skip("other series", labels.ne_missing(plan.only).to_numpy())
                labels = None
        index = np.flatnonzero(keep)
        codes = np.zeros(len(index), np.int32) if labels is None else self._codes(labels[index])
        if stamps is None:
            return _Rows(index, codes)
        wall, offset = stamps.wall[index], stamps.offset[index]
        audit.counts["utc"] += bool(len(index) and (offset == 0).all())
        local = bool(np.isnan(offset).all())
        if not local:  # a stamp without an offset among ones with it takes the last one seen
            offset = pl.Series(offset, nan_to_null=True).forward_fill().backward_fill().to_numpy()
        true = wall if local else wall - offset
        return _Rows(index, codes, wall.astype(np.int64), true.astype(np.int64), local)

    def order(self, rows: _Rows) -> NDArray[np.intp] | None:
        if rows.true is None:
            return None
        return time_order(rows.true, rows.series, rows.local, self.audit.counts)

    def _ends_in_totals(self, block: Block, rows: _Rows) -> bool:
        """Whether the last row has the first one's time and the sum of all the readings."""
        true = rows.true
        if true is None or len(true) < 9 or not true[0] == true[-1] < true[-2]:
            return False
        for name in list(self.plan.targets.values())[:1]:
            cells = block[name][rows.index]
            values = self.plan.spelling.numbers(cells, self.plan.units[name] or "")[0]
            return bool(np.isclose(np.nansum(values[:-1]), values[-1], rtol=0.02))
        return False

    def _codes(self, labels: pl.Series) -> NDArray[np.int32]:
        present = labels.unique(maintain_order=True)
        limits.check_series(len(present))
        codes = [self.codes.setdefault(name, len(self.codes)) for name in present]
        limits.check_series(len(self.codes))
        if not codes:
            return np.zeros(0, np.int32)
        return labels.replace_strict(present, codes, return_dtype=pl.Int32).to_numpy()

    def _values(self, block: Block, columns: list[str], index: NDArray[np.intp]) -> NDArray[Any]:
        """The given rows of some columns, as an array of rows."""
        units, spelling = self.plan.units, self.plan.spelling
        if units[columns[0]] is None:
            return spelling.categories(block[columns[0]])[index, None]
        found = np.empty((len(index), len(columns)))
        for at, name in enumerate(columns):
            cells = block[name]
            if self.plan.only is not None:  # other series may hold text
                found[:, at], unreadable = spelling.numbers(cells[index], units[name] or "")
            else:
                numbers, unreadable = spelling.numbers(cells, units[name] or "")
                found[:, at] = numbers[index]
            if len(unreadable):
                self._note_unreadable(name if len(columns) == 1 else None, unreadable)
        return found

    def _note_unreadable(self, column: str | None, cells: pl.Series) -> None:
        headings = cells.filter(cells.is_in(self.table.names))
        if len(headings):
            raise HdcastError(
                f"a second header, with other columns, follows among the rows ({headings[0]!r}); "
                "save each table as a file of its own"
            )
        where = "the targets" if column is None else repr(column)
        self.audit.unreadable[where] += len(cells)
        self.audit.examples.setdefault(where, cells[0])
