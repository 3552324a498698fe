"""The report, a notebook's display and the plot of a forecast."""

import re

import numpy as np
import pandas as pd
import pytest
from commands import forecast_model, hourly, regress_model, table, wide, wide_model

import hdcast
from hdcast.evaluation import charts, svg
from hdcast.model.rhythm import UsualReadings


def report(model, frame, folder, **options):
    evaluation = hdcast.evaluate(model, frame, report=folder / "r.html", board="pi", **options)
    return evaluation, (folder / "r.html").read_text()


@pytest.mark.parametrize(
    ("model", "frame", "titles"),
    [
        (
            forecast_model,
            hourly,
            ["A typical forecast", "The worst forecast", "Error by horizon", "in the interval"],
        ),
        (regress_model, table, ["The last 120 readings", "All scored readings"]),
        (wide_model, wide, ["<h2>north</h2>", "<h2>south</h2>"]),
    ],
)
def test_the_report_is_whole_and_self_contained(model, frame, titles, tmp_path):
    evaluation, page = report(model(), frame(), tmp_path)
    assert evaluation.verdict() in page
    for words in (*titles, "Flagged readings", 'class="bar"', "RAM"):
        assert words in page
    assert not re.search(r"href=|src=|url\(|<script|<link|\bnan\b", page)
    assert len(page) < 100_000


def test_the_report_shows_the_rhythm(tmp_path):
    _, page = report(hdcast.train(hourly(), "level", horizon=6), hourly(), tmp_path)
    assert re.search("The usual (day|week), as the model has learned it", page)


def test_a_week_is_drawn_from_monday():
    wednesday = int(pd.Timestamp("2021-03-03").timestamp() * 1000)
    chart = charts.rhythm_chart(UsualReadings(np.arange(7.0)[None], wednesday, 86_400_000), 0)
    assert chart.layers[0].y.tolist() == [5, 6, 0, 1, 2, 3, 4]
    assert re.findall(">([A-Z][a-z]{2})<", svg.charts_html([chart]))[:2] == ["Mon", "Tue"]


def test_the_worst_forecast_is_the_one_before_a_surprise():
    frame = hourly()
    frame.loc[1000:, "level"] += 6
    typical, worst = hdcast.evaluate(forecast_model(), frame, start="2021-04").trace.outlooks[0]
    assert abs(worst.origin / 1000 - frame["time"][1000].timestamp()) <= 3 * 3600
    errors = [np.abs(each.band[:, 0] - each.readings[-3:]).mean() for each in (typical, worst)]
    assert errors[0] < 1.5 < 4 < errors[1]


def test_names_stay_text_in_a_page_and_a_notebook(tmp_path):
    names = ["<script>a", "$b$ & </svg>"]
    frame = wide(names)
    model = hdcast.train(frame, ["2", "3"], horizon=2)
    own = {"<img>": hdcast.predict(model, frame)}
    evaluation, page = report(model, frame, tmp_path, forecasts=own)
    for html in (page, evaluation._repr_html_(), model._repr_html_()):
        assert "&lt;script&gt;a" in html
        assert not re.search("<script|<img|& </svg>", html)
    assert hdcast.plot(model, frame)._repr_png_().startswith(b"\x89PNG")


def test_a_notebook_shows_summaries_not_arrays():
    evaluation = hdcast.evaluate(forecast_model(), hourly(), start="2021-04")
    assert "A typical forecast" in evaluation._repr_html_()
    assert repr(evaluation) == str(evaluation)
    assert "level, 1 to 3 steps of 1 h ahead" in forecast_model()._repr_html_()
    assert len(repr(forecast_model())) < 80


@pytest.mark.parametrize(
    "values", [[0, 0], [1e300, -1e300], [5e-324, 0], [np.nan] * 2, [1e9, 1e9 + 1]]
)
@pytest.mark.parametrize("span", [0, 1e3, 1e9, 1e11, 1e13])
def test_any_values_over_any_span_can_be_drawn(values, span):
    layer = charts.Layer("line", "", "red", 1.6e12 + np.array([0, span]), np.array(values, float))
    html = svg.charts_html([charts.Chart("", [layer], "date")])
    assert 2 <= html.count("<line") <= 14
    assert not re.search("nan|inf", html)


@pytest.mark.parametrize(("at", "row"), [(None, 1199), ("2021-04-01 05:00", 749)])
def test_plot_draws_the_forecast_that_predict_gives(at, row):
    (axes,) = hdcast.plot(forecast_model(), hourly(), at).axes
    lines = {line.get_label(): line for line in axes.lines}
    made = hdcast.predict(forecast_model(), hourly()).iloc[row]
    assert list(lines["forecast"].get_ydata()) == [made[f"forecast_{h}"] for h in (1, 2, 3)]
    assert lines["forecast"].get_xdata()[0] == hourly()["time"][row] + pd.Timedelta(hours=1)
    assert lines["readings so far"].get_ydata()[-1] == hourly()["level"][row]
    assert ("what came" in lines) == (at is not None)


def test_plot_takes_one_series_by_name_and_refuses_what_it_cannot_draw():
    (axes,) = hdcast.plot(wide_model(), wide(), only="south").axes
    assert axes.lines[-1].get_ydata()[0] > 10_000
    with pytest.raises(hdcast.HdcastError, match="it has north, south"):
        hdcast.plot(wide_model(), wide(), only="east")
    with pytest.raises(hdcast.HdcastError, match="regression"):
        hdcast.plot(regress_model(), table())
