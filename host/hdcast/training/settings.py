"""What a user may ask of training."""

from dataclasses import dataclass, field
from typing import Any

import hdcast_boards
from hdcast.errors import HdcastError
from hdcast.model.limits import MAX_DIMENSIONS, MAX_HORIZON, MAX_PERIOD_MS, MAX_WINDOW

CHOICES = {
    "task": ("forecast", "regress"),
    "preset": (None, "reghd", "kalmanhd"),
    "form": ("viper", "native", "c"),
}


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to the trainer."""

    task: str = "forecast"
    horizon: int = 1
    preset: str | None = None
    board: str = "pico"
    seed: int = 0
    every_ms: int | None = None
    average: bool = False  # a step takes the mean of its period's readings, and not the first
    missing: tuple[str, ...] = ()  # codes for a missing reading, in a model that has no log
    window: int | None = None  # the most readings that a forecast may look back on
    dimensions: int | None = None
    coverage: float = 0.9
    max_cycles: int | None = None  # of a mean learning step on a Cortex-M0+
    max_ram: int | None = None
    form: str = "viper"  # the form that those two budgets are for
    options: dict[str, Any] = field(default_factory=dict)  # a preset's own

    def __post_init__(self) -> None:
        for name, choices in (*CHOICES.items(), ("board", hdcast_boards.names())):
            if getattr(self, name) not in choices:
                raise HdcastError(
                    f"unknown {name} {getattr(self, name)!r}; "
                    f"choose one of {', '.join(filter(None, choices))}"
                )
        for name, least, most in (
            ("horizon", 1, MAX_HORIZON),
            ("window", 1, MAX_WINDOW),
            ("dimensions", 0, 1 << 31 if self.preset else MAX_DIMENSIONS),
            ("every_ms", 1, MAX_PERIOD_MS),
            ("seed", 0, (1 << 64) - 1),
            ("max_cycles", 1, 1 << 40),
            ("max_ram", 1, 1 << 40),
        ):
            value = getattr(self, name)
            if value is not None and not (hasattr(value, "__index__") and least <= value <= most):
                raise HdcastError(
                    f"{name} is {value!r}; give a whole number from {least} to {most:,}"
                )
            if value is not None:
                object.__setattr__(self, name, int(value))
        if not 0.5 <= self.coverage <= 0.99:
            raise HdcastError(f"coverage is {self.coverage}; give a share from 0.5 to 0.99")
        if self.task == "regress" and (self.horizon > 1 or self.every_ms or self.window):
            raise HdcastError("--horizon, --every and --window are for forecasting; leave them out")
        if self.average and not self.every_ms:
            raise HdcastError("--average needs the period to average over; add --every")
        if self.options and not self.preset:
            raise HdcastError("--option is for a preset; add --preset, or leave it out")
        if self.preset and (self.max_cycles or self.max_ram):
            raise HdcastError("a preset has no budget to work to; size it with --dimensions")
