"""The whole job on a year of real weather: train, score, export, and run the ARM code."""

import gzip
from importlib import resources
from pathlib import Path

from hdcast import api
from hdcast.errors import HdcastError
from hdcast.evaluation.report import html_report
from hdcast.files import PathLike, write_atomically
from hdcast.progress import Progress

_TRAINED_UNTIL, _SCORED_FROM, _CHECKED_UNTIL = "2021-09", "2021-10", "2021-10"
_FORMS = ("viper", "c")
_LOG, _CREDIT, _MODEL = "weather.csv", "weather-credit.txt", "weather.hdc"
_PLOT, _REPORT = "weather.png", "weather.html"


def run_demo(folder: PathLike, say: Progress, progress: Progress) -> bool:
    """Return whether the ARM code was identical to the simulator."""
    folder = Path(folder)
    log = _unpack(folder)
    say(f"Training on hourly weather in Greensboro, North Carolina, until {_TRAINED_UNTIL}")
    model = api.train(log, "temperature", until=_TRAINED_UNTIL, progress=progress)
    api.save(model, folder / _MODEL)

    evaluation = api.evaluate(model, log, start=_SCORED_FROM, progress=progress)
    say(f"\nOne hour ahead, in degrees C: {evaluation}\n")

    say("Running the generated ARM code on an emulated Cortex-M0+, while it learns")
    identical = True
    for form in _FORMS:
        progress(f"exporting {form}")
        api.export(model, folder / f"weather-{form}", form, name="weather")
        check = api.check(
            model, log, f"emu:{form}", start=_SCORED_FROM, until=_CHECKED_UNTIL, progress=progress
        )
        say(str(check))
        identical &= bool(check)

    info = api.info(model, progress=progress)
    say(f"\n{info.costs_text()}\n")

    progress("drawing")
    api.plot(model, log, _CHECKED_UNTIL).savefig(folder / _PLOT)
    write_atomically(folder / _REPORT, html_report(model, evaluation, info).encode())
    say(f"See {folder / _PLOT} and {folder / _REPORT}. The log, model and code are beside them.")
    return identical


def _unpack(folder: Path) -> Path:
    """Write the log and its credit, unless the demo's files would replace someone else's."""
    packaged = resources.files("hdcast") / "demo_data"
    text = gzip.decompress((packaged / "weather.csv.gz").read_bytes())
    log = folder / _LOG
    names = [_LOG, _CREDIT, _MODEL, _PLOT, _REPORT, *(f"weather-{form}" for form in _FORMS)]
    taken = [name for name in names if (folder / name).exists()]
    if taken and not (log.is_file() and log.read_bytes() == text):
        raise HdcastError(f"{folder / taken[0]} is not the demo's; choose another folder with -o")
    write_atomically(log, text)
    write_atomically(folder / _CREDIT, (packaged / "NOTICE.txt").read_bytes())
    return log
