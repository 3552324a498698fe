"""Commands that run a model over readings: predict, eval and check."""

import sys
from typing import Any

import click

from hdcast.cli import options, terminal


@click.command()
@options.model
@options.data
@options.frozen
@click.option("--above", type=float, metavar="X", help="Add the chance of a reading above X.")
@click.option("--below", type=float, metavar="X", help="Add the chance of a reading below X.")
@click.option("--within", type=int, metavar="N", help="In the next N steps (default: the horizon).")
@options.on("sim")
@options.reading
def predict(
    model: str,
    data: str,
    frozen: bool,
    above: float | None,
    below: float | None,
    within: int | None,
    on: str,
    **reading: Any,
) -> None:
    """Print CSV with a prediction for each row of DATA.

    Each prediction is made before the row's reading is seen. DATA may be -, for live lines on
    standard input. The model learns as it goes, but MODEL is left as it is.
    """
    from hdcast import api
    from hdcast.deploy.targets import open_target
    from hdcast.logs import sources
    from hdcast.model import overwriting
    from hdcast.progress import silent
    from hdcast.run import predicting, queries

    overwriting.guard_stream(sys.stdout, data, model)
    loaded = api.load(model)
    asked = queries.optional_question(loaded, above, below, within)
    logs = sources.stream_for(loaded, data, options.given(reading), terminal.note)
    # Rows that scroll past, or that arrive live, are progress enough.
    progress = silent if sys.stdout.isatty() or data == "-" else terminal.progress
    with open_target(loaded, on) as target:
        blocks = predicting.predict_blocks(loaded, logs, frozen, target, progress)
        for text in predicting.csv_text(loaded, blocks, asked):
            sys.stdout.buffer.write(text)
            sys.stdout.buffer.flush()


@click.command("eval")
@options.model
@options.data
@options.span
@click.option("--report", metavar="FILE.html", help="Also write a page with plots.")
@click.option("--noise", metavar="SPEC", help="Add gaussian:0.1, poisson:0.3 or missing:0.2.")
@click.option("--seed", type=int, metavar="N", help="The seed of the noise.")
@options.board
@options.reading
@options.as_json
def evaluate(model: str, data: str, as_json: bool, **chosen: Any) -> None:
    """Score MODEL on DATA, frozen and learning, beside baselines.

    Rows before --from only fill the model's history.
    """
    from hdcast import api

    chosen = options.given(chosen)
    evaluation = api.evaluate(
        model, data, progress=terminal.progress, audit=terminal.note, **chosen
    )
    terminal.show(evaluation, as_json)
    if "report" in chosen:
        terminal.note(f"wrote {chosen['report']}")


@click.command()
@options.model
@options.data
@options.on("emu:viper")
@options.frozen
@options.span
@options.reading
@options.as_json
def check(model: str, data: str, as_json: bool, **chosen: Any) -> None:
    """Compare a target with the simulator on DATA, bit for bit.

    Exits 1, naming the first step and field that differ, unless all outputs and the final state
    are equal. A board keeps what it has learned.
    """
    from hdcast import api

    result = api.check(model, data, progress=terminal.progress, **options.given(chosen))
    terminal.show(result, as_json)
    if not result:
        raise click.exceptions.Exit(1)
