"""The default model on real logs: hourly traffic, a sensor that drifts, and series of all kinds."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import cbook
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor

import hdcast
from bench import protocol
from bench.protocol import Floats
from bench.studies import Setup, run_studies
from hdcast import training
from hdcast.logs import Log, Request, read_log
from hdcast.model import Model
from hdcast.run.simulator import Simulator
from hdcast_firmware.kernel import frame
from trials.samples import rmse, series_log

LAGS = 24
HOURS = (1, 3, 6, 12, 24)


def outputs(model: Model, log: Log, learn_from: int) -> tuple[Floats, Any]:
    """The frame's outputs in the user's units, and the status. Earlier rows fill the history."""
    rows = model.rows(log)
    rows[:learn_from, frame.FROZEN_AT] = 1
    fixed = Simulator(model).run(rows)
    return model.from_fixed(fixed), fixed[:, frame.STATUS]


def coverage(out: Floats, readings: Floats) -> float:
    return float(np.mean((out[:, frame.LOW] <= readings) & (readings <= out[:, frame.HIGH])))


def traffic(setup: Setup) -> None:
    path = setup.data / "logs" / "metro_traffic.csv.gz"
    log = read_log(path, Request(("traffic_volume",), inputs=()))
    assert log.time is not None
    times = log.time
    start, split = np.array(["2016-10", "2018-04"], "datetime64[ms]").astype(np.int64)
    log, times = log.take(times >= start), times[times >= start]
    first = int(np.searchsorted(times, split))
    model = training.train(log.take(slice(first)), training.Settings())
    print("| One hour ahead | MAE | Coverage |\n|---|---|---|")
    for label, learn_from in (("learning", first), ("frozen", len(log))):
        out, status = outputs(model, log, learn_from)
        scored = (status & frame.IS_REPEAT == 0) & (times >= split)
        out, readings = out[scored], log.target[scored]
        error = np.abs(out[:, frame.PREDICTION] - readings).mean()
        print(f"| {label} | {error:.1f} | {coverage(out, readings):.1%} |")

    model = hdcast.train(path, "traffic_volume", horizon=24, start="2016-10", until="2018-03")
    whole = hdcast.evaluate(model, path, start="2018-04")
    recent = hdcast.evaluate(
        model,
        {"time": times.astype("M8[ms]"), log.target_name: log.target},
        start="2018-04",
        time="time",
    )
    rows = {score.method: (recent, score.method) for score in recent.scores}
    rows["ridge, fitted from 2012"] = whole, "ridge"
    print("\n| RMSE (MAE), hours ahead |", " | ".join(map(str, HOURS)), "|\n" + "|---" * 6 + "|")
    for label, (evaluation, method) in rows.items():
        scores = (evaluation.score(method, hours) for hours in HOURS)
        print(f"| {label} |", " | ".join(f"{s.rmse:.0f} ({s.mae:.0f})" for s in scores), "|")


def drift(setup: Setup) -> None:
    values = protocol.load_series(setup.data, "mitv")
    model, first = protocol.train_series(values), protocol.split(len(values))[1].start
    drifted = values[: first + 8000].copy()
    drifted[first:] = 0.6 * drifted[first:] + 0.7
    print("| mitv, next 8,000 readings | RMSE | Coverage |\n|---|---|---|")
    for label, readings, learn_from in (
        ("unchanged, learning", values[: first + 8000], first),
        ("0.6x + 0.7, learning", drifted, first),
        ("0.6x + 0.7, frozen", drifted, len(drifted)),
    ):
        out = outputs(model, series_log(readings), learn_from)[0][first:]
        error = rmse(out[:, frame.PREDICTION] - readings[first:, 0])
        print(f"| {label} | {error:.4f} | {coverage(out, readings[first:, 0]):.1%} |")


def packaged_series() -> Iterator[tuple[str, Any]]:
    import pvlib
    import river.datasets
    from statsmodels import datasets

    folder = Path(pvlib.__file__).with_name("data")
    weather = pvlib.iotools.read_tmy3(folder / "703165TY.csv")[0]
    yield "Sand Point temperature (slow)", weather["temp_air"]
    yield "Sand Point dew point (slow)", weather["temp_dew"]
    yield "Sand Point sunlight (spiky)", weather["dni"]
    yield "Sand Point wind (spiky)", weather["wind_speed"]
    yield "Sand Point cloud cover (stepped)", weather["TotCld (tenths)"]
    yield "Sand Point precipitable water (stepped)", weather["precipitable_water"]
    weather = pvlib.iotools.read_tmy2(folder / "12839.tm2")[0]
    yield "Miami pressure (stepped)", weather["Pressure"]
    yield "Miami humidity (slow)", weather["RHum"]
    dust = np.genfromtxt(folder / "soiling_hsu_example_inputs.csv", delimiter=",", names=True)
    yield "Airborne particles (spiky)", dust["PM10"]
    yield "Mauna Loa CO2 (trending)", datasets.co2.load().data["co2"].dropna()
    yield (
        "El Nino sea temperature (seasonal)",
        datasets.elnino.load().data.to_numpy()[:, 1:].ravel(),
    )
    yield "Pipeline water flow (stepped)", [flow for _, flow in river.datasets.WaterFlow()]
    yield "Share price (trending)", cbook.get_sample_data("goog.npz")["price_data"]["close"]  # type: ignore[index]
    eeg = cbook.get_sample_data("eeg.dat", asfileobj=False)
    yield "EEG (oscillating)", np.fromfile(str(eeg)).reshape(-1, 4)[:, 0]
    membrane = cbook.get_sample_data("membrane.dat", asfileobj=False)
    yield "Membrane potential (spiky)", np.fromfile(str(membrane), np.float32)


def peer_errors(values: Floats, first: int) -> dict[str, float]:
    """Each peer predicts the change from the last reading, as hdcast does, from 24 lags."""
    windows = np.lib.stride_tricks.sliding_window_view(values, LAGS + 1)
    last, change = windows[:, -2:-1], windows[:, -1] - windows[:, -2]
    features, train = np.hstack([windows[:, :-2] - last, last]), first - LAGS
    features = (features - features[:train].mean(0)) / features[:train].std(0)
    size = change[:train].std()
    errors = {"Last value": rmse(change[train:])}
    for name, peer in (
        ("Ridge", RidgeCV(np.logspace(-2, 4, 7))),
        ("MLP", MLPRegressor(hidden_layer_sizes=(32,), early_stopping=True, random_state=0)),
        (
            "Boosting",
            HistGradientBoostingRegressor(max_iter=200, early_stopping=True, random_state=0),
        ),
    ):
        peer.fit(features[:train], change[:train] / size)
        errors[name] = rmse(peer.predict(features[train:]) * size - change[train:])
    return errors


def others(setup: Setup) -> None:
    """RMSE on the last 30%, as a multiple of the best peer's."""
    table: list[list[float]] = []
    for name, readings in packaged_series():
        values = np.asarray(readings, float)
        first, log = int(len(values) * 0.7), series_log(values[:, None])
        model = training.train(log.take(slice(first)), training.Settings())
        errors = peer_errors(values, first)
        best = min(errors.values())
        for label, learn_from in (("hdcast, frozen", len(values)), ("hdcast", first)):
            out = outputs(model, log, learn_from)[0][first:]
            errors[label] = rmse(out[:, frame.PREDICTION] - values[first:])
        if not table:
            print("| Series | Rows |", " | ".join(errors), "| Coverage |\n" + "|---" * 9 + "|")
        table.append([error / best for error in errors.values()])
        ratios = " | ".join(f"{ratio:.3f}" for ratio in table[-1])
        print(f"| {name} | {len(values):,} | {ratios} | {coverage(out, values[first:]):.1%} |")
    print("| Mean | |", " | ".join(f"{mean:.3f}" for mean in np.mean(table, axis=0)), "| |")


if __name__ == "__main__":
    run_studies(__doc__, [traffic, drift, others])
