"""Turning a table's blocks into logs."""

import copy
import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from hdcast.errors import HdcastError
from hdcast.logs import limits, series
from hdcast.logs.clock import HOW
from hdcast.logs.log import Log, Request
from hdcast.logs.names import listed
from hdcast.logs.plan import Plan
from hdcast.logs.tables import MISFIT, Table, gather, is_path
from hdcast.logs.timeline import time_order

Rows = dict[str, np.ndarray]
"""Each usable "row" of a block, with its "series" and any "wall" and "true" time."""


def stream(source: Any, request: Request) -> Iterator[Log]:
    live = is_path(source) and os.fspath(source) == "-"
    reader = Reader(source, request, live)
    if not live and reader.clock:
        start = list(itertools.islice(reader.blocks, 2))
        reader.blocks = itertools.chain(start, reader.blocks)
        # Finding out whether a file is sorted takes a first pass, which a pipe does not allow.
        if not (start[1:] and os.path.isfile(source) and reader.is_sorted(Table(source, request))):
            yield reader.whole()
            return
    for block in reader.blocks:
        yield reader.convert(block, reader.place(block))


class Reader:
    def __init__(self, source: Any, request: Request, live: bool = False) -> None:
        """Plan from the first block where a model's request leaves little open, else from all."""
        table = Table(source, request)
        if (first := next(table.blocks, None)) is None:
            raise HdcastError("the log has no data rows; check the file")
        early = live or request.resolved
        try:
            self.plan = Plan(table, first if early else gather([first], table.blocks), request)
        except HdcastError:
            if live or not early:
                raise
            self.plan = Plan(table, gather([first], table.blocks), request)
        self._start(table, [self.plan.sample])

    def _start(self, table: Table, read: list[pl.DataFrame]) -> None:
        empty = self.plan.sample.clear()  # what was printed in a later block may lack some labels
        later = (b if b.columns == empty.columns else gather([empty, b]) for b in table.blocks)
        self.blocks = itertools.chain(read, later)
        self.clock, self.audit = copy.copy(self.plan.clock), table.audit
        self.codes: dict[str, int] = {}
        self.spellings: dict[str, str] = {}  # of series, whatever the kind of their spaces
        self.rows_read, self.zone = 0, ""

    def whole(self) -> Log:
        block = gather(self.blocks)
        rows = self.place(block)
        if self.clock and self._ends_in_totals(block, rows):
            rows = {name: values[:-1] for name, values in rows.items()}
            self.audit.count("rows of totals, skipped", 1, unused=True)
        if self.clock and (order := self._order(rows)) is not None:
            rows = {name: values[order] for name, values in rows.items()}
        log = self.convert(block, rows)
        if not len(log):
            options = "--time and --series" if self.plan.series else "--time"
            raise HdcastError(f"no row can be used ({'; '.join(log.audit[1:])}); check {options}")
        return log

    def is_sorted(self, table: Table) -> bool:
        first_pass, latest = copy.copy(self), np.iinfo(np.int64).min
        first_pass._start(table, [])
        for rows in map(first_pass.place, first_pass.blocks):
            if (rows["true"][:1] < latest).any() or first_pass._order(rows) is not None:
                return False
            latest = rows["true"].max(initial=latest)
        return True

    def _order(self, rows: Rows) -> np.ndarray | None:
        return time_order(rows["true"], rows["series"], not self.zone, self.audit.counts)

    def place(self, block: pl.DataFrame) -> Rows:
        plan, keep = self.plan, np.ones(len(block), bool)

        def skip(what: str, mask: Any, shown: pl.Series | None = None, unused: bool = True) -> None:
            rows = np.flatnonzero(np.asarray(mask) & keep)
            example = shown[int(rows[0])] if shown is not None and len(rows) else None
            self.audit.count(f"{what}, skipped", len(rows), example, unused)
            keep[rows] = False

        if plan.events:
            noted = np.any([block[name].is_not_null() for name in plan.events], axis=0)
            unread = block[next(iter(plan.targets.values()))].is_null().to_numpy()
            skip("event rows without a reading", noted & unread)
        if self.clock:
            wall, offset = self.clock.read(block, self.audit.counts)
            stamps = block[self.clock.columns[self.clock.kind]]
            skip("rows without a readable time", np.isnan(wall), stamps)
        if plan.series:
            labels = series.labels(block, plan.series)
            skip("rows without a series name", labels.is_null())
            if plan.only is not None:
                skip("rows of other series", labels.ne_missing(plan.only), unused=False)
        index = np.flatnonzero(keep)
        several = plan.series and plan.only is None and len(index)
        codes = self._codes(labels[index]) if several else np.zeros(len(index), np.int32)
        if not self.clock:
            return {"row": index, "series": codes}
        local = true = wall[index].astype(np.int64)
        if np.isfinite(offset := offset[index]).any():
            self.zone = "other" if offset.any() else "UTC"
            # A stamp without an offset among ones with it takes the last one seen.
            ahead = pl.Series(offset, nan_to_null=True).forward_fill().backward_fill()
            true = local - ahead.to_numpy().astype(np.int64)
        return {"row": index, "series": codes, "wall": local, "true": true}

    def convert(self, block: pl.DataFrame, rows: Rows) -> Log:
        plan, index = self.plan, rows["row"]
        if self.clock and len(index):
            self.audit.add_times(rows["wall"], rows["true"], rows["series"])
        misfit = block[MISFIT].to_numpy()[index] if MISFIT in block else np.zeros(len(index), bool)
        self.audit.count("rows with too many or too few cells", misfit.sum(), unused=True)
        width = max(len(plan.targets), 1)
        target = np.full((len(index), width), np.nan)
        for at, column in enumerate(plan.targets.values()):
            target[:, at] = self._values(block[column], index, misfit)
        self.audit.count("missing readings", np.isnan(target).sum() if plan.targets else 0)
        inputs = {name: self._values(block[c], index, misfit) for name, c in plan.inputs.items()}
        wide = width > 1
        names = tuple(plan.targets if wide else self.codes)
        first_row, self.rows_read = self.rows_read, self.rows_read + len(block)
        return Log(
            target=target.ravel(),
            inputs={name: values.repeat(width) for name, values in inputs.items()},
            time=rows["wall"].repeat(width) if self.clock else None,
            series=(rows["series"][:, None] + np.arange(width, dtype=np.int32)).ravel(),
            series_names=names,
            row=(index + first_row).repeat(width),
            target_name="value" if wide else next(iter(plan.request.target), "value"),
            has_target=bool(plan.targets),
            wide=wide,
            period_ms=self.audit.period_ms,
            request=plan.request,
            audit=self._summary(len(names)) + self.audit.lines(self.rows_read),
            rows=range(first_row, self.rows_read),
        )

    def _summary(self, series: int) -> list[str]:
        size = f"{self.rows_read:,} rows" + (f", {series:,} series" if series > 1 else "")
        size += f" named by {listed(self.plan.series)}" if self.codes else ""
        if not (clock := self.clock):
            return [size, "no time column: rows are evenly spaced"][: 1 + self.plan.request.timed]
        time, how = f"time from {listed([*clock.columns.values()])}", clock.order or clock.kind
        time += (f" ({HOW[how]})" if how in HOW else "") + self.audit.timing(not clock.restarts)
        if clock.timezone:
            time += f", local time in {clock.timezone}"
        elif self.zone == "UTC":
            time += ", in UTC (--timezone gives local hours)"
        return [size, time]

    def _ends_in_totals(self, block: pl.DataFrame, rows: Rows) -> bool:
        """Whether the last row has the first one's time and the sum of all the readings."""
        true, name = rows["true"], next(iter(self.plan.targets.values()), None)
        if name is None or len(true) < 9 or not true[0] == true[-1] < true[-2]:
            return False
        values = self.plan.numbers(block[name][rows["row"]])[0]
        return bool(np.isclose(np.nansum(values[:-1]), values[-1], rtol=0.02))

    def _codes(self, labels: pl.Series) -> np.ndarray:
        present = labels.unique(maintain_order=True)
        names = (self.spellings.setdefault(" ".join(name.split()), name) for name in present)
        codes = [self.codes.setdefault(name, len(self.codes)) for name in names]
        limits.check(len(self.codes), "series")
        return labels.replace_strict(present, codes, return_dtype=pl.Int32).to_numpy()

    def _values(self, cells: pl.Series, index: np.ndarray, misfit: np.ndarray) -> np.ndarray:
        plan = self.plan
        if plan.units[cells.name] is None:
            return np.where(misfit, np.array(None), plan.spelling.categories(cells)[index])
        # Other series may hold text.
        values, unreadable = plan.numbers(cells if plan.only is None else cells[index])
        if len(unreadable):
            if len(headings := unreadable.filter(unreadable.is_in(plan.names.names))):
                raise HdcastError(
                    f"a second header, with other columns, follows among the rows "
                    f"({headings[0]!r}); save each table as a file of its own"
                )
            where = "the targets" if len(plan.targets) > 1 else repr(cells.name)
            what = f"unreadable cells in {where}, read as missing"
            self.audit.count(what, len(unreadable), unreadable[0])
        return np.where(misfit, np.nan, values[index] if plan.only is None else values)
