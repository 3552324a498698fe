"""A model for export that only predicts."""

import dataclasses

from hdcast.model import Model
from hdcast_codegen.freezing import freeze
from hdcast_codegen.generate import proved_kernel
from hdcast_codegen.routines import query_routines


def frozen(model: Model) -> Model:
    """Its outputs are those of `model` with learning switched off, from less state and code."""
    queries = [query.kernel for query in query_routines(model.program)]
    program, state = freeze(model.program, model.state, proved_kernel(model.program), queries)
    return dataclasses.replace(model, program=program, state=state)
