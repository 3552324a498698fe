"""Deciding, from a sample of a table, what each column is for and how to read it."""

import dataclasses
import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from hdcast.errors import HdcastError
from hdcast.logs import limits, series
from hdcast.logs.clock import UNIT_MS, Clock, find_clock, time_kind
from hdcast.logs.log import Request
from hdcast.logs.names import Names, listed, simplified
from hdcast.logs.numbers import Spelling, find_decimal, find_sentinels, needs_decimal, spread
from hdcast.logs.tables import Block, Table, height

MAX_CATEGORIES = 100  # a text column with more is not taken as an input unless it is named
_ROW_NUMBER = r"|column1|unnamed0|index|record|entryid|no|row"


@dataclass
class Plan:
    request: Request
    spelling: Spelling
    targets: dict[str, str] = field(default_factory=dict)
    """From the name that the log gives a series or an input to its column."""
    inputs: dict[str, str] = field(default_factory=dict)
    units: dict[str, str | None] = field(default_factory=dict)
    """By column: the unit written in its cells, usually "", or None for text."""
    clock: Clock | None = None
    series: list[str] = field(default_factory=list)
    only: str | None = None
    """The one series to read, where the target names a series rather than a column."""
    events: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def make_plan(table: Table, sample: Block, request: Request) -> Plan:
    if request.decimal not in (None, ".", ","):
        raise HdcastError(f"unknown decimal mark {request.decimal!r}; set --decimal to . or ,")
    return _Planner(table, sample, request).run()


class _Planner:
    def __init__(self, table: Table, sample: Block, request: Request) -> None:
        self.names = Names(table.names, exact=request.resolved)
        request = dataclasses.replace(
            request,
            target=self.names.split(request.target),
            inputs=request.inputs and self.names.split(request.inputs),
        )
        self.table, self.sample, self.request = table, sample, request
        self.plan = Plan(request, Spelling(missing=request.missing))

    def run(self) -> Plan:
        plan, request = self.plan, self.request
        plan.units = {n: plan.spelling.unit_if_numeric(self.sample[n]) for n in self.table.names}
        numeric = [self.sample[name] for name, unit in plan.units.items() if unit is not None]
        decimal = find_decimal(numeric, self.table.separator, request.decimal)
        plan.spelling = Spelling(decimal, request.missing)
        unmatched = self._name_targets()
        self._name_inputs()
        if request.timed:
            plan.clock = find_clock(self.sample, self.names, self._taken(), request, plan.spelling)
            self._find_series()
        self._complete_targets(unmatched)
        self._find_events()
        if request.inputs is None:
            self._choose_inputs()
        if not request.resolved:
            self._find_sentinels()
        plan.request = self._resolved()
        return plan

    def _taken(self) -> set[str]:
        plan = self.plan
        timing = plan.clock.columns if plan.clock else []
        return {*plan.targets.values(), *plan.inputs.values(), *timing, *plan.series}

    def _free(self) -> list[str]:
        taken = self._taken()
        return [name for name in self.table.names if name not in taken]

    def _is_empty(self, name: str) -> bool:
        return self.sample[name].null_count() == height(self.sample)

    def _numbers_rows(self, name: str) -> bool:
        if not self.table.named or not re.fullmatch(_ROW_NUMBER, simplified(name)):
            return False
        return bool((self.sample[name].cast(pl.Float64, strict=False).diff() > 0).all())

    def _own_name(self, wanted: str, column: str) -> str:
        """A model goes on calling a column by the name it was trained with."""
        return wanted if self.request.resolved else column

    def _name_targets(self) -> list[str]:
        """Take the targets that are plain names. Patterns wait until the clock is known."""
        unmatched = []
        for wanted in self.request.target:
            column = None if self.names.matching(wanted) is not None else self.names.find(wanted)
            if column is None:
                unmatched.append(wanted)
            else:
                self.plan.targets[self._own_name(wanted, column)] = column
        return unmatched

    def _name_inputs(self) -> None:
        plan, text = self.plan, self.request.text
        for wanted in self.request.inputs or ():
            columns = self.names.matching(wanted)
            if columns:
                plan.inputs |= {c: c for c in columns if c not in plan.targets.values()}
                continue
            column = self.names.find(wanted)
            if column is None:
                raise self.names.absent(wanted, "--inputs")
            if column in plan.targets.values():
                raise HdcastError(f"{column!r} is the target; leave it out of --inputs")
            plan.inputs[self._own_name(wanted, column)] = column
            if text is not None:
                plan.units[column] = None if wanted in text else plan.units[column] or ""

    def _find_series(self) -> None:
        plan, wanted = self.plan, self.request.series
        if wanted:
            plan.series = self.names.several(wanted) or []
            if not plan.series and wanted.lower() != "none":
                raise self.names.absent(wanted, "--series")
            return
        if len(self.request.target) > 1 or "*" in "".join(self.request.target):
            return
        free = [name for name in self._free() if not time_kind(self.sample[name])]
        text = {name for name in free if plan.units[name] is None}
        wall = None
        if self.request.resolved:  # a model of one series must not be fed a mixture
            free = series.surely_series(free)
        elif plan.clock:
            wall = dataclasses.replace(plan.clock).read(self.sample).wall
        plan.series = series.find_series(self.sample, free, text, wall)

    def _readings(self) -> list[str]:
        return [
            name
            for name in self._free()
            if self.plan.units[name] is not None
            and not (self._is_empty(name) or self._numbers_rows(name))
        ]

    def _complete_targets(self, unmatched: list[str]) -> None:
        plan, request = self.plan, self.request
        readings = self._readings() if unmatched or not request.target else []
        if not request.target and len(readings) == 1:
            plan.targets[readings[0]] = readings[0]
        elif not request.target and not request.target_optional:
            raise HdcastError(f"no target is named; set --target to one of {listed(readings)}")
        for wanted in unmatched:
            matches = set(self.names.matching(wanted) or ())
            alone = len(request.target) == 1
            if found := [name for name in readings if name in matches]:
                plan.targets |= {name: name for name in found}
            elif alone and not self.table.named and len(readings) == 1 and not matches:
                plan.targets[wanted] = readings[0]
            elif alone and self._take_one_series(wanted):
                pass
            elif not request.target_optional or len(unmatched) < len(request.target):
                raise self.names.absent(wanted, "--target")
        limits.check_series(len(plan.targets))
        if len(plan.targets) > 1 and plan.series:
            raise HdcastError("several targets cannot go with --series; name one target")
        for column in plan.targets.values():
            if plan.units[column] is None:
                self._check_numeric(column)

    def _take_one_series(self, wanted: str) -> bool:
        plan = self.plan
        columns = plan.series or series.surely_series(self._free())[:1]
        column = series.value_column(self._free())
        if not columns or column is None:
            return False
        known = series.labels(self.sample, columns).drop_nulls().unique(maintain_order=True)
        if self.request.resolved and self.request.series:
            plan.only = wanted
        else:
            plan.only = Names(known.to_list(), self.request.resolved).find(wanted)
        if plan.only is not None:
            plan.series, plan.targets[plan.only], plan.units[column] = columns, column, ""
        return plan.only is not None

    def _check_numeric(self, column: str) -> None:
        cells = self.sample[column]
        self.plan.units[column] = ""
        if cells.dtype == pl.String:
            values, unreadable = self.plan.spelling.numbers(spread(cells))
            if np.isfinite(values).any() or (self.request.resolved and len(values) < 10):
                return
            cells = unreadable
        raise HdcastError(
            f"column {column!r} holds {listed([str(cells[0])])}, not numbers; "
            "set --target to a column of numbers"
        )

    def _find_events(self) -> None:
        """Columns that are filled only in rows without a reading, such as "Host Connected"."""
        plan = self.plan
        if plan.clock is None or len(plan.targets) != 1:
            return
        has_reading = self.sample[next(iter(plan.targets.values()))].is_not_null()
        if has_reading.any():
            plan.events = [
                name
                for name in self._free()
                if not (self.sample[name].is_not_null() & has_reading).any()
            ]

    def _choose_inputs(self) -> None:
        plan = self.plan
        unused: dict[str, list[str]] = {}
        for name in self._free():
            if reason := self._why_unusable(name):
                unused.setdefault(reason, []).append(name)
            else:
                plan.inputs[name] = name
        for reason, names in unused.items():
            plan.notes.append(f"not used as inputs ({reason}): {listed(names, 4)}")

    def _why_unusable(self, name: str) -> str | None:
        cells = self.sample[name]
        if self._is_empty(name):
            return "empty"
        if name in self.plan.events:
            return "events"
        if self._numbers_rows(name):
            return "row numbers"
        if self.plan.units[name] is not None:
            return None
        if time_kind(cells) or cells.dtype != pl.String:
            return "times"
        distinct = cells.n_unique()
        if distinct > MAX_CATEGORIES or distinct > max(len(cells) // 2, 12):
            return "free text"
        return "one value" if distinct == 1 and self.request.timed else None

    def _find_sentinels(self) -> None:
        plan = self.plan
        found: dict[str, None] = {}
        for column in (*plan.targets.values(), *plan.inputs.values()):
            cells, unit = self.sample[column], plan.units[column]
            if unit is None or (
                cells.dtype == pl.String and not cells.str.contains("^-[679]9").any()
            ):
                continue
            found |= dict.fromkeys(find_sentinels(plan.spelling.numbers(cells, unit)[0]))
        if found:
            plan.notes.append(f"read {', '.join(found)} as missing: far below all other values")
            plan.spelling = Spelling(plan.spelling.decimal, (*plan.spelling.missing, *found))

    def _resolved(self) -> Request:
        plan, request, clock = self.plan, self.request, self.plan.clock
        order = clock.order if clock else None
        counted = clock and (clock.kind in UNIT_MS or clock.kind == "serial")
        # Keep the decimal mark only where a later line on its own could not tell it.
        columns = [self.sample[name] for name in (*plan.targets.values(), *plan.inputs.values())]
        needed = needs_decimal(columns, plan.spelling.decimal)
        return dataclasses.replace(
            request,
            target=tuple(plan.targets) or request.target,
            inputs=tuple(plan.inputs),
            text=tuple(name for name, column in plan.inputs.items() if plan.units[column] is None),
            time=" + ".join(clock.columns) if clock else "none",
            time_unit=clock.kind if clock and counted else None,
            series=" + ".join(plan.series) or request.series,
            missing=plan.spelling.missing,
            day_first=order == "dmy" if order in ("dmy", "mdy") else request.day_first,
            decimal=plan.spelling.decimal if needed else request.decimal,
        )
