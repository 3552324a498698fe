"""The daily or weekly rhythm that a model has learned, in the user's units."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcast.model.model import Model


class UsualReadings(NamedTuple):
    values: NDArray[np.float64]  # [series, step of the day or week]; a step is the model's period
    first_time: int  # local milliseconds since 1970 at which step 0 falls, in any day or week


def usual_readings(model: Model) -> UsualReadings | None:
    """What the model now expects at each time of the day or week; None if it keeps no rhythm."""
    program = model.program
    season = program.constants.get("season")
    if not season:
        return None
    shape = program.shape
    fixed = program.tables["profile"] + program.view(model.state, "profile_corrections").ravel()
    series = np.arange(len(model.scales))[:, None]
    ticks = shape.period // 2 - shape.season_phase  # readings fall in mid-slot
    return UsualReadings(
        model.from_fixed(fixed.reshape(-1, season), series), ticks * 1000 // shape.ticks_per_second
    )
