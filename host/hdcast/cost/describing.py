"""What a model is, and what it costs on a board."""

from dataclasses import asdict, dataclass
from html import escape
from typing import Any

from hdcast.compile import freezing
from hdcast.cost.footprint import Cost, measure
from hdcast.model import Model
from hdcast.model.summary import Summary
from hdcast.progress import Progress
from hdcast.tables import Table, aligned, figure, html_table
from hdcast_boards import Board


@dataclass(frozen=True)
class Info:
    summary: Summary
    board: Board
    costs: dict[str, Cost]
    frozen: bool = False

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
            work = "only predicts" if self.frozen else "predicts and learns"
            note = (
                f"Sizes in bytes. Times are for a step that {work}, "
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

    def _repr_html_(self) -> str:
        costs = html_table(self.cost_table(), caption=f"On the {self.board.title}")
        return f"{self.summary.html()}{costs}<p>{escape(self.cost_note())}</p>"


def describe(model: Model, board: Board, progress: Progress, frozen: bool = False) -> Info:
    progress(f"building the code for the {board.title} and counting its cycles")
    costs = measure(freezing.frozen(model) if frozen else model, board)
    if frozen and "viper" in costs:
        costs["viper"] = measure(freezing.frozen(model, "viper"), board)["viper"]
    return Info(Summary(model), board, costs, frozen)
