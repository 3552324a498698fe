"""Checking and timing a model on a real board, in every form, without installing it."""

from dataclasses import dataclass

import numpy as np

from hdcast.compile import code
from hdcast.cost import footprint
from hdcast.deploy.pico import layout, rehearsing
from hdcast.deploy.pico.ports import find_port
from hdcast.deploy.pico.remote import Remote
from hdcast.deploy.pico.survey import Survey, survey
from hdcast.deploy.pico.visit import visit
from hdcast.model import Model
from hdcast.progress import Progress, silent
from hdcast.run.target import Words

_ORDINARY_ROWS = 300  # timed
_ROUGH_ROWS = 200  # only compared
_NAME = "timed_model"


@dataclass(frozen=True)
class FormTiming:
    form: str
    identical: bool
    median_microseconds: float
    worst_microseconds: int
    median_cycles: int | None  # None if the board does not tell its clock
    import_milliseconds: float


@dataclass(frozen=True)
class BoardTiming:
    port: str
    machine: str
    micropython: str
    steps: int
    forms: tuple[FormTiming, ...]

    @property
    def identical(self) -> bool:
        return all(form.identical for form in self.forms)

    def summary(self) -> str:
        lines = [f"{self.machine}, MicroPython {self.micropython}, on {self.port}"]
        for form in self.forms:
            verdict = "identical to" if form.identical else "DIFFERS from"
            cycles = f" ({form.median_cycles:,} cycles)" if form.median_cycles else ""
            lines.append(
                f"{form.form}: {verdict} the simulator over {self.steps} steps; a learning step "
                f"takes {form.median_microseconds:,.0f} microseconds{cycles}, at worst "
                f"{form.worst_microseconds:,}; importing takes {form.import_milliseconds:,.0f} ms"
            )
        return "\n".join(lines)


def time_board(
    model: Model, port: str | None = None, *, progress: Progress | None = None
) -> BoardTiming:
    """Run test rows through each form by the board's own clock, and leave the board as it was."""
    port = find_port(port)
    with visit(port) as remote:
        found = survey(remote, [])
        rows = np.vstack(
            [
                rehearsing.make_vectors(model, _ORDINARY_ROWS, rough=False),
                rehearsing.make_vectors(model, _ROUGH_ROWS),
            ]
        )
        try:
            forms = [
                _time_form(remote, found, model, form, rows, progress or silent)
                for form in found.forms
            ]
        finally:
            remote.call("tidy", layout.HOME, [found.spare_slot])
    return BoardTiming(port, found.machine, found.version, len(rows), tuple(forms))


def _time_form(
    remote: Remote, found: Survey, model: Model, form: str, rows: Words, progress: Progress
) -> FormTiming:
    progress(f"compiling the {form} form for {found.machine}")
    footprint.require_fit(model, found.board, form)
    slot = found.spare_slot
    files = {f"{slot}/{_NAME}.mpy": code.module_binary(model, _NAME, found.board, form)}
    rehearsal = rehearsing.rehearse(remote, slot, files, model, _NAME, rows, progress)
    median = float(np.median(rehearsal.step_microseconds[:_ORDINARY_ROWS]))
    return FormTiming(
        form=form,
        identical=rehearsal.identical,
        median_microseconds=median,
        worst_microseconds=int(rehearsal.step_microseconds.max()),
        median_cycles=round(median * rehearsal.clock_hz / 1e6) if rehearsal.clock_hz else None,
        import_milliseconds=rehearsal.import_microseconds / 1000,
    )
