"""The whole job on a year of real weather: a day ahead and a frost warning, on a Pico."""

import gzip
from importlib import resources
from pathlib import Path

import pandas as pd

from hdcast import api
from hdcast.errors import HdcastError
from hdcast.evaluation.report import html_report
from hdcast.evaluation.scores import LEARNING_MODEL
from hdcast.files import PathLike, write_atomically
from hdcast.model import Model
from hdcast.progress import Progress
from hdcast.tables import aligned, figure

_TRAINED_UNTIL, _SCORED_FROM, _CHECKED_UNTIL = "2021-09", "2021-10", "2021-10-02"
_DAY, _ROUGH_RANGE = 24, (-20, 40)
_EVENING, _NIGHT = 18, 15  # the hour of the warning, and the hours that it covers
_WARNING_CHANCE = 0.3  # a missed frost costs more than a needless cover
_FORMS = ("viper", "c")
_LOG, _CREDIT, _MODEL, _BLANK = "weather.csv", "weather-credit.txt", "weather.hdc", "no-log.hdc"
_PLOT, _REPORT = "weather.png", "weather.html"


def run_demo(folder: PathLike, say: Progress, progress: Progress) -> bool:
    """Return whether the ARM code was identical to the simulator."""
    folder = Path(folder)
    log = _unpack(folder)
    say("Will it freeze tonight? A day of hourly temperatures ahead, with 90% intervals,")
    say("in Greensboro, North Carolina. Both models start on 1 October and learn as they go.\n")
    model = api.train(log, "temperature", horizon=_DAY, until=_TRAINED_UNTIL, progress=progress)
    blank = api.untrained(*_ROUGH_RANGE, "temperature", horizon=_DAY, every="1h")
    api.save(model, folder / _MODEL)
    api.save(blank, folder / _BLANK)

    autumn = pd.read_csv(log, index_col="time", parse_dates=True).loc[_SCORED_FROM:]
    evaluation = api.evaluate(model, log, start=_SCORED_FROM, progress=progress)
    evaluations = {model: evaluation, blank: api.evaluate(blank, autumn, progress=progress)}
    froze = _frosts(autumn["temperature"])
    chances = {each: _frost_chances(each, autumn)[froze.index] for each in evaluations}
    table = [["model", "RMSE, deg C", "in interval", "frosts foretold", "false alarms"]]
    for label, each in (("from 9 months of log", model), ("from no log at all", blank)):
        score = evaluations[each].score(LEARNING_MODEL, None)
        warned = chances[each] >= _WARNING_CHANCE
        counts = (f"{warned[nights].sum()} of {nights.sum()}" for nights in (froze, ~froze))
        table.append([label, figure(score.rmse), f"{score.coverage:.0%}", *counts])
    table.append(["repeating yesterday", figure(_yesterdays_rmse(autumn)), "", "", ""])
    say(aligned(table))
    say(f"A warning is a chance(below=0) of {_WARNING_CHANCE:.0%} or more at {_EVENING}:00.\n")

    say("The generated ARM code, learning on an emulated Cortex-M0+")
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
    ranked = chances[model][froze].sort_values(kind="stable")
    evening = ranked.index[len(ranked) // 2]
    picture = api.plot(model, autumn, str(evening))
    picture.axes[0].axhline(0, color="tab:red", linewidth=0.8)
    picture.axes[0].set_title(f"chance of frost: {ranked[evening]:.0%}", loc="right", size=11)
    picture.savefig(folder / _PLOT)
    write_atomically(folder / _REPORT, html_report(model, evaluation, info).encode())
    say(f"See a typical frosty night in {folder / _PLOT}, and the report {folder / _REPORT}.")
    say("The log, both models and the code are beside them.")
    return identical


def _frosts(temperature: pd.Series) -> pd.Series:
    """For each evening, whether a reading in the night that followed was below 0."""
    lowest = temperature.rolling(_NIGHT).min().shift(-_NIGHT).dropna()
    return lowest[lowest.index.hour == _EVENING] < 0


def _frost_chances(model: Model, weather: pd.DataFrame) -> pd.Series:
    return api.predict(model, weather, below=0, within=_NIGHT)["chance"]


def _yesterdays_rmse(weather: pd.DataFrame) -> float:
    return float(weather["temperature"].diff(_DAY).pow(2).mean() ** 0.5)


def _unpack(folder: Path) -> Path:
    """Write the log and its credit, unless the demo's files would replace someone else's."""
    packaged = resources.files("hdcast") / "demo_data"
    text = gzip.decompress((packaged / "weather.csv.gz").read_bytes())
    log = folder / _LOG
    names = [_LOG, _CREDIT, _MODEL, _BLANK, _PLOT, _REPORT, *(f"weather-{form}" for form in _FORMS)]
    taken = [name for name in names if (folder / name).exists()]
    if taken and not (log.is_file() and log.read_bytes() == text):
        raise HdcastError(f"{folder / taken[0]} is not the demo's; choose another folder with -o")
    write_atomically(log, text)
    write_atomically(folder / _CREDIT, (packaged / "NOTICE.txt").read_bytes())
    return log
