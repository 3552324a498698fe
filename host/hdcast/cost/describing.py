"""What a model is, and what it costs on a board."""

from dataclasses import asdict, dataclass
from typing import Any

from hdcast.cost.footprint import Cost, measure
from hdcast.logs.timeline import describe_duration, describe_time
from hdcast.model import Model
from hdcast.progress import Progress
from hdcast.tables import Table, aligned, count, figure, listing
from hdcast_boards import Board

_MOST_IMPORTANT = 3
_BULKY_NOTES = ("input_quantiles", "input_loadings")


@dataclass(frozen=True)
class Summary:
    model: Model

    def table(self) -> Table:
        """Labelled facts, with no header."""
        model, notes = self.model, self.model.notes
        if model.task == "forecast":
            ahead = "1 step" if model.horizon == 1 else f"1 to {model.horizon} steps"
            period = f" of {describe_duration(model.period_ms)}" if model.period_ms else ""
            table = [["forecasts", f"{model.target}, {ahead}{period} ahead"]]
        else:
            table = [["predicts", model.target]]
        if model.series:
            table.append([f"{len(model.series):,} series", listing(model.series)])
        if model.inputs:
            table.append(["inputs", listing([source.name for source in model.inputs])])
        if model.program.shape.uses_calendar:
            table.append(["needs", "the local time on the board (or train with --time none)"])
        trained = count(notes["rows"], "reading") if notes.get("rows") else "nothing yet"
        if notes.get("trained_from") is not None:
            span = map(describe_time, (notes["trained_from"], notes["trained_until"]))
            trained += ", {} to {}".format(*span)
        table.append(["trained on", trained])
        if "validation_ratio" in notes:
            rival = "last value" if model.task == "forecast" else "median"
            table.append(["held out", f"{notes['validation_ratio']:.0%} of the {rival}'s RMSE"])
        if shares := importance(model)[:_MOST_IMPORTANT]:
            table.append(
                ["relies on", "; ".join(f"{name} ({share:.0%})" for name, share in shares)]
            )
        size = (
            f"{model.state.nbytes:,} bytes of state, {len(model.program.table_bytes):,} of tables"
        )
        shape = f", {count(notes['dimensions'], 'dimension')}" if "dimensions" in notes else ""
        table.append(
            ["model", f"{model.preset or 'default'}{shape}, identity {model.identity:08x}"]
        )
        table.append(["size", size])
        return table

    def to_dict(self) -> dict[str, Any]:
        model = self.model
        return {
            "task": model.task,
            "preset": model.preset,
            "target": model.target,
            "inputs": [source.name for source in model.inputs],
            "series": list(model.series),
            "horizon": model.horizon,
            "period_ms": model.period_ms,
            "needs_time": model.program.shape.uses_calendar,
            "identity": model.identity,
            "state_bytes": model.state.nbytes,
            "table_bytes": len(model.program.table_bytes),
            "notes": {name: note for name, note in model.notes.items() if name not in _BULKY_NOTES},
        }

    def __str__(self) -> str:
        return aligned(self.table(), text_columns=2)


@dataclass(frozen=True)
class Info:
    summary: Summary
    board: Board
    costs: dict[str, Cost]

    def cost_table(self) -> Table:
        table = [["form", "RAM", "flash", "cycles", "worst", "microseconds"]]
        for form, cost in self.costs.items():
            row = [form, f"{cost.ram:,}", f"{cost.flash:,}"]
            if cost.mean_cycles is not None:
                microseconds = figure(1e6 * cost.mean_cycles / self.board.clock_hz)
                row += [f"{cost.mean_cycles:,.0f}", f"{cost.worst_cycles:,}", microseconds]
            table.append(row)
        width = max(map(len, table[1:]))
        return [(row + [""] * width)[:width] for row in table]

    def cost_note(self) -> str:
        board = self.board
        if any(cost.mean_cycles for cost in self.costs.values()):
            note = (
                "Sizes in bytes. Times are for a step that predicts and learns, "
                f"emulated at {board.clock_hz / 1e6:g} MHz."
            )
            note += self._gap_note()
        else:
            note = "Sizes in bytes. Cycles are counted only for a model that fits a Pico."
        if large := [form for form, cost in self.costs.items() if cost.ram > board.usable_ram]:
            note += f" Too large as {' or '.join(large)} for its {board.usable_ram:,} bytes of RAM."
        return note

    def _gap_note(self) -> str:
        added = [
            f"{cost.skipped_period_cycles:,} as {form}"
            for form, cost in self.costs.items()
            if cost.skipped_period_cycles
        ]
        if not added:
            return ""
        most = self.summary.model.program.shape.longest_gap - 1
        return f"\nCycles for each period of a gap, up to {most:,} of them: {', '.join(added)}."

    def costs_text(self) -> str:
        return f"On the {self.board.title}\n{aligned(self.cost_table())}\n{self.cost_note()}"

    def to_dict(self) -> dict[str, Any]:
        costs = {form: asdict(cost) for form, cost in self.costs.items()}
        return self.summary.to_dict() | {"board": self.board.name, "costs": costs}

    def __str__(self) -> str:
        return f"{self.summary}\n\n{self.costs_text()}"


def importance(model: Model) -> list[tuple[str, float]]:
    """The inputs that training found useful, and their shares, largest first."""
    shares = model.notes.get("importance", {}).items()
    return sorted(((name, share) for name, share in shares if share > 0), key=lambda pair: -pair[1])


def describe(model: Model, board: Board, progress: Progress) -> Info:
    progress(f"building the code for the {board.title} and counting its cycles")
    return Info(Summary(model), board, measure(model, board))
