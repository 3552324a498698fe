"""Forecasters that keep learning on a Raspberry Pi Pico.

Names load on first use, so that importing the package, and `hdcast --help`, cost almost nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hdcast.errors import HdcastError

if TYPE_CHECKING:
    from hdcast.api import (
        check,
        evaluate,
        export,
        info,
        load,
        plot,
        predict,
        save,
        train,
        untrained,
    )
    from hdcast.estimators import HDRegressor, KalmanHDRegressor, RegHDRegressor
    from hdcast.forecaster import Forecaster
    from hdcast.model import Model

__all__ = [
    "Forecaster",
    "HDRegressor",
    "HdcastError",
    "KalmanHDRegressor",
    "Model",
    "RegHDRegressor",
    "check",
    "evaluate",
    "export",
    "info",
    "load",
    "plot",
    "predict",
    "save",
    "train",
    "untrained",
]

_HOMES = {
    "Forecaster": "forecaster",
    "HDRegressor": "estimators",
    "KalmanHDRegressor": "estimators",
    "Model": "model",
    "RegHDRegressor": "estimators",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'hdcast' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"hdcast.{_HOMES.get(name, 'api')}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
