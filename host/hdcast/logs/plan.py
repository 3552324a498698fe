"""Deciding, from a sample of a table, what each column is for and how to read it."""

from collections import Counter
from dataclasses import replace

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
        self.sample, self.notes = sample, table.audit.notes
        sample = sample.drop(MISFIT, strict=False)
        self.names = Names(sample.columns, request.resolved, table.labelled)
        target, inputs = self.names.split(request.target), request.inputs
        self.request = replace(request, target=target, inputs=inputs and self.names.split(inputs))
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

        unmatched = self._name_columns()
        if request.timed:
            self.clock = find_clock(sample, self.names, self._free(), request, Spelling(decimal))
            self.series = self._find_series()
        self._complete_targets(unmatched)
        read = [sample[name].is_not_null() for name in self.targets.values()]
        free = self._free() if self.clock and len(read) == 1 and read[0].any() else []
        self.events = [name for name in free if not (sample[name].is_not_null() & read[0]).any()]
        """Columns that are filled only in rows without a reading, such as "Host Connected"."""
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

    def _name_columns(self) -> list[str]:
        """Give the targets that wait until the clock is known: patterns, and unknown names."""
        request, unmatched = self.request, []
        for wanted in request.target:
            if self.names.matching(wanted) is None and (column := self.names.find(wanted)):
                # A model goes on calling a column by the name it was trained with.
                self.targets[wanted if request.resolved else column] = column
            else:
                unmatched.append(wanted)
        for wanted in request.inputs or ():
            if columns := self.names.matching(wanted):
                self.inputs |= {c: c for c in columns if c not in self.targets.values()}
            elif (column := self.names.find(wanted)) is None:
                raise self.names.absent(wanted, "--inputs")
            elif column in self.targets.values():
                raise HdcastError(f"{column!r} is the target; leave it out of --inputs")
            elif request.text is None:
                self.inputs[column] = column
            else:
                self.inputs[wanted] = column
                self.units[column] = None if wanted in request.text else self.units[column] or ""
        return unmatched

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
        if self.names.labels:  # as in "sensor = 512", a number is an id only if it takes turns
            free = [n for n in free if self.units[n] is None or series.alternates(sample[n])]
        if request.resolved:  # a model of one series must not be fed a mixture
            return series.varying(sample, named_like(series.SURE_NAME, free))[:1]
        rows = pl.int_range(len(sample), eager=True).cast(pl.Float64)
        times = replace(self.clock).read(sample, Counter())[0] if self.clock else rows
        readings = next((sample[column] for column in self.targets.values()), rows)
        found = series.find_series(sample, free, self._text(), pl.Series(times), readings)
        if self.names.labels and self.targets and not found:
            series.check_one_source(readings.name, self.numbers(readings)[0])
        return found

    def _complete_targets(self, unmatched: list[str]) -> None:
        request = self.request
        free = self._free() if unmatched or not request.target else []
        readings = [n for n in free if self.units[n] is not None and not self._why_unusable(n)]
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
        for column in (name for name in self.targets.values() if self.units[name] is None):
            cells, self.units[column] = spread(self.sample[column]).cast(pl.String), ""
            values, unreadable = self.numbers(cells)
            if np.isnan(values).all() and not (request.resolved and len(values) < 10):
                raise HdcastError(
                    f"column {column!r} holds {listed([*unreadable[:1]])}, not numbers; "
                    "set --target to a column of numbers"
                )

    def _take_one_series(self, wanted: str, readings: list[str]) -> bool:
        values = named_like("value|state|reading", self._free()) or readings * (len(readings) == 1)
        candidates = [*named_like(series.SURE_NAME, self._free()), *self._text()]
        for columns in [self.series] if self.series else [[name] for name in candidates]:
            known = series.labels(self.sample, columns).drop_nulls().unique(maintain_order=True)
            names = Names(known.head(10_000).to_list(), self.request.resolved, labels=True)
            only = wanted if self.request.resolved and self.request.series else names.find(wanted)
            if only and values and values[0] not in columns:
                self.only, self.series, self.targets[only] = only, columns, values[0]
                self.units[values[0]] = self.units[values[0]] or ""
                return True
        return False

    def _choose_inputs(self) -> None:
        unused: dict[str, list[str]] = {}
        for name in self._free():
            is_event = name in self.events and self.sample[name].count()
            if reason := "events" if is_event else self._why_unusable(name):
                unused.setdefault(reason, []).append(name)
            else:
                self.inputs[name] = name
        for reason, names in unused.items():
            self.notes.append(f"not used as inputs ({reason}): {listed(names, 4)}")

    def _why_unusable(self, name: str) -> str | None:
        cells = self.sample[name]
        if not cells.count():
            return "empty"
        if self.units[name] is not None:
            numbering = named_like(_ROW_NUMBER, [name]) and all(np.diff(self.numbers(cells)[0]) > 0)
            return "row numbers" if numbering else None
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
                found |= dict.fromkeys(find_sentinels(self.numbers(cells)[0]))
        if found:
            self.notes.append(f"read {', '.join(found)} as missing: far below all other values")
            self.spelling = Spelling(self.spelling.decimal, (*self.spelling.missing, *found))

    def _resolved(self) -> Request:
        request, decimal, clock = self.request, self.spelling.decimal, self.clock
        day_first = {"dmy": True, "mdy": False}.get(str(clock and clock.order), request.day_first)
        kinds = [clock.kind, *clock.columns.keys() & {"hhmm"}] if clock else []
        units = [kind for kind in kinds if kind in (*UNIT_MS, "serial", "hhmm")]
        # Keep the decimal mark only where a later line on its own could not tell it.
        unclear = EITHER_WAY if decimal == "," else EITHER_WAY.replace("[.,]", ",")
        used = [self.sample[name] for name in (*self.targets.values(), *self.inputs.values())]
        texts = [spread(cells) for cells in used if cells.dtype == pl.String]
        needed = texts and pl.concat(texts).str.contains(unclear).any()
        return replace(
            request,
            target=tuple(self.targets) or request.target,
            inputs=tuple(self.inputs),
            text=tuple(name for name, column in self.inputs.items() if self.units[column] is None),
            time=" + ".join(clock.columns.values()) if clock else "none",
            time_unit=units[0] if units else None,
            series=" + ".join(self.series) or request.series,
            missing=self.spelling.missing,
            day_first=day_first,
            decimal=decimal if needed else request.decimal,
        )
