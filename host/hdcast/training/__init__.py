"""From a log to an integer model."""

from threadpoolctl import threadpool_limits

from hdcast.logs import Log
from hdcast.model import Model
from hdcast.progress import Progress
from hdcast.training.dataset import prepare
from hdcast.training.levels.cold import untrained
from hdcast.training.settings import Settings

__all__ = ["Progress", "Settings", "train", "untrained"]


def train(log: Log, settings: Settings, progress: Progress | None = None) -> Model:
    """The same log and settings give the same model. `progress` is told of each stage."""
    report = progress or (lambda stage: None)
    if settings.preset:
        from hdcast.training.presets.training import train_preset as trainer
    else:
        from hdcast.training.levels.default import train_default as trainer
    report("scaling")
    # Threads would add in another order, and so make the model depend on the number of cores.
    with threadpool_limits(1, "blas"):
        return trainer(prepare(log, settings), settings, report)
