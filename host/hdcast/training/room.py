"""Whether a model fits the board that it is trained for, and the largest one that does."""

import dataclasses
from bisect import bisect_left
from collections.abc import Callable, Sequence

import hdcast_boards
from hdcast.cost import footprint
from hdcast.errors import HdcastError
from hdcast.model import Model
from hdcast.training.settings import Settings

# Measuring compiles the kernel, which most models can be spared: they fit even with this much code.
AMPLE_CODE_BYTES = 90_000
AMPLE_BYTES_AN_INPUT = 400


def ample_ram(model: Model) -> int:
    """More than the model takes in any form. Unrolled code grows with the tables that it reads."""
    code = AMPLE_CODE_BYTES + AMPLE_BYTES_AN_INPUT * len(model.inputs)
    return model.state.nbytes + 3 * len(model.program.table_bytes) + code


def shortfall(model: Model, settings: Settings) -> str | None:
    """Why export would refuse the model for the chosen board and form, if it would."""
    board = hdcast_boards.load(settings.board)
    if ample_ram(model) <= board.usable_ram:
        return None
    if model.state.nbytes > board.usable_ram:
        return (
            f"its state alone needs {model.state.nbytes:,} bytes of RAM, and the {board.title} "
            f"has {board.usable_ram:,} for it"
        )
    form = settings.form if settings.form in footprint.forms(board) else "c"
    try:
        footprint.require_fit(model, board, form)
    except HdcastError as refusal:
        return str(refusal).partition(";")[0]  # its remedy is to train as this module does
    return None


def largest_that_fits(
    sizes: Sequence[int], build: Callable[[int], Model], settings: Settings
) -> int | None:
    """Of sizes in rising order."""

    def overflows(size: int) -> bool:
        return shortfall(build(size), settings) is not None

    if not sizes or overflows(sizes[0]):
        return None
    return sizes[bisect_left(sizes, True, lo=1, key=overflows) - 1]


def noting_shortfall(model: Model, settings: Settings) -> Model:
    """A model that no size lets fit may be meant for the host, so it is kept, and says so."""
    if (reason := shortfall(model, settings)) is None:
        return model
    remedies = {
        "fewer --dimensions": settings.dimensions or "dimensions" in settings.options,
        "a lower --max-ram": settings.max_ram,
    }
    if not any(remedies.values()):
        reason += ", and no smaller size would fit"
    remedies |= {
        "fewer series": len(model.series) > 1,
        "a shorter --horizon": model.horizon > 1,
        "--form c": settings.form != "c"
        and model.state.nbytes <= hdcast_boards.load(settings.board).usable_ram,
    }
    advice = "".join(f"{remedy}, or " for remedy, applies in remedies.items() if applies)
    note = f"{reason}; try {advice}a larger --board"
    return dataclasses.replace(model, notes=model.notes | {"too_large": note})
