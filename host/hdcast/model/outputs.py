"""The names and places of what a step gives back."""

from hdcast_firmware.kernel.frame import FORECAST, STATUS_NAMES


def status_text(status: int) -> str:
    return "+".join(name for bit, name in enumerate(STATUS_NAMES) if status >> bit & 1) or "ok"


def forecast_columns(horizon: int, ahead: int) -> list[int]:
    """Where an output holds the forecast `ahead` steps on, and its low and high ends."""
    return [FORECAST + part * horizon + ahead - 1 for part in range(3)]


def output_names(horizon: int) -> list[str]:
    steps = range(1, horizon + 1)
    later = [f"{part}_{ahead}" for part in ("forecast", "low", "high") for ahead in steps]
    return ["status", "prediction", "low", "high", *later]
