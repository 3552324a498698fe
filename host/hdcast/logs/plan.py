"""Deciding, from a sample of a table, what each column is for and how to read it."""

import dataclasses
from collections import Counter

import numpy as np
import polars as pl

from hdcast.errors import HdcastError
from hdcast.logs import limits, series
from hdcast.logs.clock import UNIT_MS, Clock, find_clock, time_kind
from hdcast.logs.log import Request
from hdcast.logs.names import Names, listed, named_like
from hdcast.logs.numbers import EITHER_WAY, Spelling, find_decimal, find_sentinels, spread
from hdcast.logs.tables import MISFIT, Table

MAX_CATEGORIES = 100  # a text column with more is not taken as an input unless it is named
_ROW_NUMBER = r"|column1|unnamed0|index|indexlevel0|record|entryid|no|row"


class Plan:
    def __init__(self, table: Table, sample: pl.DataFrame, request: Request) -> None:
        if request.decimal not in (None, ".", ","):
            raise HdcastError(f"unknown decimal mark {request.decimal!r}; set --decimal to . or ,")
        self.sample, self.notes, sample = (
            sample,
            table.audit.notes,
            sample.drop(MISFIT, strict=False),
        )
        self.names = Names(sample.columns, request.resolved, table.labelled)
        self.request = request = dataclasses.replace(
            request,
            target=self.names.split(request.target),
            inputs=request.inputs and self.names.split(request.inputs),
        )
        self.targets: dict[str, str] = {}
        """From the name that the log gives a series or an input to its column."""
        self.inputs: dict[str, str] = {}
        self.units = {c.name: Spelling(missing=request.missing).unit_if_numeric(c) for c in sample}
        """By column: the unit written in its cells, usually "", or None for text."""
        self.clock: Clock | None = None
        self.series: list[str] = []
        self.only: str | None = None
        """The one series to read, where the target names a series rather than a column."""
        numeric = [column for column in sample if self.units[column.name] is not None]
        decimal = find_decimal(numeric, table.separator, request.decimal)
        self.spelling = Spelling(decimal, request.missing)

        unmatched = self._name_targets()
        self._name_inputs()
        if request.timed:
            self.clock = find_clock(sample, self.names, self._free(), request, Spelling(decimal))
            self.series = self._find_series()
        self._complete_targets(unmatched)
        if (
            table.labelled
            and request.timed
            and not (request.series or self.series or request.resolved)
        ):
            for column in self.targets.values():
                series.check_one_source(column, self.numbers(self.sample[column])[0])
        self.events = self._find_events()
        if request.inputs is None:
            self._choose_inputs()
        if not request.resolved:
            self._find_sentinels()
        self.notes += ["decimal commas"] if decimal == "," else []
        self.request = self._resolved()

    def _free(self) -> list[str]:
        timing = self.clock.columns.values() if self.clock else ()
        taken = {*self.targets.values(), *self.inputs.values(), *timing, *self.series}
        return [name for name in self.names.names if name not in taken]

    def _text(self) -> list[str]:
        return [n for n in self._free() if self.units[n] is None and not time_kind(self.sample[n])]

    def numbers(self, cells: pl.Series) -> tuple[np.ndarray, pl.Series]:
        return self.spelling.numbers(cells, self.units[cells.name] or "")

    def _own_name(self, wanted: str, column: str) -> str:
        """A model goes on calling a column by the name it was trained with."""
        return wanted if self.request.resolved else column

    def _name_targets(self) -> list[str]:
        """Take the targets that are plain names. Patterns wait until the clock is known."""
        unmatched = []
        for wanted in self.request.target:
            if self.names.matching(wanted) is None and (column := self.names.find(wanted)):
                self.targets[self._own_name(wanted, column)] = column
            else:
                unmatched.append(wanted)
        return unmatched

    def _name_inputs(self) -> None:
        text = self.request.text
        for wanted in self.request.inputs or ():
            if columns := self.names.matching(wanted):
                self.inputs |= {c: c for c in columns if c not in self.targets.values()}
                continue
            column = self.names.find(wanted)
            if column is None:
                raise self.names.absent(wanted, "--inputs")
            if column in self.targets.values():
                raise HdcastError(f"{column!r} is the target; leave it out of --inputs")
            self.inputs[self._own_name(wanted, column)] = column
            if text is not None:
                self.units[column] = None if wanted in text else self.units[column] or ""

    def _find_series(self) -> list[str]:
        request, sample = self.request, self.sample
        if request.series:
            columns = self.names.several(request.series)
            if not columns and request.series.lower() != "none":
                raise self.names.absent(request.series, "--series")
            return columns
        if len(request.target) > 1 or "*" in "".join(request.target):
            return []
        free = [name for name in self._free() if not time_kind(sample[name])]
        if request.resolved:  # a model of one series must not be fed a mixture
            return series.varying(sample, named_like(series.SURE_NAME, free))[:1]
        rows = pl.int_range(len(sample), eager=True)
        times = dataclasses.replace(self.clock).read(sample, Counter())[0] if self.clock else rows
        readings = next((sample[column] for column in self.targets.values()), rows)
        return series.find_series(
            sample, free, self._text(), pl.Series(times).fill_nan(None), readings
        )

    def _complete_targets(self, unmatched: list[str]) -> None:
        request = self.request
        free = self._free() if unmatched or not request.target else []
        readings = [n for n in free if self.units[n] is not None and not self._why_no_values(n)]
        if not request.target and len(readings) == 1:
            self.targets[readings[0]] = readings[0]
        elif not request.target and not request.target_optional:
            raise HdcastError(f"no target is named; set --target to one of {listed(readings)}")
        alone = len(request.target) == 1
        # Any name may stand for bare numbers, but not for ones that some text might label.
        bare = len(readings) == 1 and readings[0].isdecimal() and not (self.series or self._text())
        for wanted in unmatched:
            matches = set(self.names.matching(wanted) or ())
            if found := [name for name in readings if name in matches]:
                self.targets |= {name: name for name in found}
            elif alone and bare and not matches:
                self.targets[wanted] = readings[0]
            elif alone and self._take_one_series(wanted, readings):
                pass
            elif not request.target_optional or len(unmatched) < len(request.target):
                raise self.names.absent(wanted, "--target")
        limits.check(len(self.targets), "series")
        if len(self.targets) > 1 and self.series:
            raise HdcastError("several targets cannot go with --series; name one target")
        for column in self.targets.values():
            if self.units[column] is None:
                self._check_numeric(column)

    def _take_one_series(self, wanted: str, readings: list[str]) -> bool:
        values = named_like("value|state|reading", self._free()) or readings * (len(readings) == 1)
        candidates = [*named_like(series.SURE_NAME, self._free()), *self._text()]
        for columns in [self.series] if self.series else [[name] for name in candidates]:
            known = series.labels(self.sample, columns).drop_nulls().unique(maintain_order=True)
            if self.request.resolved and self.series and self.request.series:
                only: str | None = wanted
            else:
                only = Names(known.head(10_000).to_list(), self.request.resolved, True).find(wanted)
            if only and values and values[0] not in columns:
                self.only, self.series, self.targets[only] = only, columns, values[0]
                self.units[values[0]] = self.units[values[0]] or ""
                return True
        return False

    def _check_numeric(self, column: str) -> None:
        cells, self.units[column] = self.sample[column], ""
        if cells.dtype == pl.String:
            values, cells = self.spelling.numbers(spread(cells))
            if np.isfinite(values).any() or (self.request.resolved and len(values) < 10):
                return
        raise HdcastError(
            f"column {column!r} holds {listed([str(cells[0])])}, not numbers; "
            "set --target to a column of numbers"
        )

    def _find_events(self) -> list[str]:
        """Columns that are filled only in rows without a reading, such as "Host Connected"."""
        if self.clock is None or len(self.targets) != 1:
            return []
        has_reading = self.sample[next(iter(self.targets.values()))].is_not_null()
        free = self._free() if has_reading.any() else []
        return [name for name in free if not (self.sample[name].is_not_null() & has_reading).any()]

    def _choose_inputs(self) -> None:
        unused: dict[str, list[str]] = {}
        for name in self._free():
            if reason := self._why_no_values(name) or self._why_no_input(name):
                unused.setdefault(reason, []).append(name)
            else:
                self.inputs[name] = name
        for reason, names in unused.items():
            self.notes.append(f"not used as inputs ({reason}): {listed(names, 4)}")

    def _why_no_values(self, name: str) -> str | None:
        cells = self.sample[name]
        if not cells.count():
            return "empty"
        if (
            named_like(_ROW_NUMBER, [name])
            and (cells.cast(pl.Float64, strict=False).diff() > 0).all()
        ):
            return "row numbers"
        return None

    def _why_no_input(self, name: str) -> str | None:
        cells = self.sample[name]
        if name in self.events:
            return "events"
        if self.units[name] is not None:
            return None
        if time_kind(cells):
            return "times"
        distinct = cells.n_unique()
        if distinct > min(MAX_CATEGORIES, max(len(cells) // 2, 12)):
            return "free text"
        return "one value" if distinct == 1 and (self.request.timed or self.names.labels) else None

    def _find_sentinels(self) -> None:
        found: dict[str, None] = {}
        for column in (*self.targets.values(), *self.inputs.values()):
            cells = self.sample[column]
            possible = cells.dtype != pl.String or cells.str.contains("^-[679]9").any()
            if possible and self.units[column] is not None:
                found |= dict.fromkeys(find_sentinels(self.numbers(self.sample[column])[0]))
        if found:
            self.notes.append(f"read {', '.join(found)} as missing: far below all other values")
            self.spelling = Spelling(self.spelling.decimal, (*self.spelling.missing, *found))

    def _resolved(self) -> Request:
        request, decimal = self.request, self.spelling.decimal
        clock, order = (self.clock.columns, self.clock.order) if self.clock else ({}, None)
        units = [
            k for at, k in enumerate(clock) if k in ("hhmm", "serial") or (k in UNIT_MS and not at)
        ]
        # Keep the decimal mark only where a later line on its own could not tell it.
        unclear = EITHER_WAY if decimal == "," else EITHER_WAY.replace("[.,]", ",")
        used = [self.sample[name] for name in (*self.targets.values(), *self.inputs.values())]
        texts = [spread(cells) for cells in used if cells.dtype == pl.String]
        needed = texts and pl.concat(texts).str.contains(unclear).any()
        return dataclasses.replace(
            request,
            target=tuple(self.targets) or request.target,
            inputs=tuple(self.inputs),
            text=tuple(name for name, column in self.inputs.items() if self.units[column] is None),
            time=" + ".join(clock.values()) or "none",
            time_unit=units[0] if units else None,
            series=" + ".join(self.series) or request.series,
            missing=self.spelling.missing,
            day_first=order == "dmy" if order in ("dmy", "mdy") else request.day_first,
            decimal=decimal if needed else request.decimal,
        )
