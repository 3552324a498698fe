"""A model for export that only predicts."""

import dataclasses

from hdcast.model import Model
from hdcast_codegen.forest import recast
from hdcast_codegen.freezing import freeze
from hdcast_codegen.generate import proved_kernel
from hdcast_codegen.prove import prove
from hdcast_codegen.routines import query_routines
from hdcast_codegen.specialize import specialize
from hdcast_firmware.kernel.frozen import REPLACEMENTS
from hdcast_firmware.kernel.step import step


def frozen(model: Model, form: str = "c") -> Model:
    """Its outputs are those of `model` with learning switched off, from less state."""
    queries = [query.kernel for query in query_routines(model.program)]
    # As viper, comparisons can take more RAM than the whole model with its learner.
    if form != "viper" and (quicker := recast(model.program, model.state)):
        program, state = quicker
        prove(kernel := specialize(step, program, REPLACEMENTS))
    else:
        program, state, kernel = model.program, model.state, proved_kernel(model.program)
    program, state = freeze(program, state, kernel, queries)
    return dataclasses.replace(model, program=program, state=state)
