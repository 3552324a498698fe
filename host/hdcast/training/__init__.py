"""From a log to an integer model."""

from hdcast.logs import Log
from hdcast.model import Model
from hdcast.training.cold import untrained
from hdcast.training.dataset import prepare
from hdcast.training.settings import Progress, Settings

__all__ = ["Progress", "Settings", "train", "untrained"]


def train(log: Log, settings: Settings, progress: Progress | None = None) -> Model:
    """The same log and settings give the same model. `progress` is told of each stage."""
    report = progress or (lambda stage: None)
    report("scaling")
    data = prepare(log, settings)
    if settings.preset:
        from hdcast.presets.training import train_preset

        return train_preset(data, settings, report)
    from hdcast.training.default import train_default

    return train_default(data, settings, report)
