"""The kernel on the host: the generated C, compiled on first use and called through ctypes."""

import ctypes
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np

from hdcast.model import Model
from hdcast.run import library
from hdcast_codegen.generate import c_kernel
from hdcast_codegen.program import Program, Words
from hdcast_firmware.kernel.frame import INPUTS_AT

# Tables are passed at run time, so that models of one shape share one build.
DRIVER = """
EXPORT __attribute__((noinline))
int32_t hdcast_step(model_state *state, const model_tables_type *tables, int32_t reading)
{
    return model_kernel(state, tables, reading);
}

EXPORT
void hdcast_run(int32_t *state, const model_tables_type *tables, const int32_t *rows, int64_t count,
                int32_t *outputs, const int32_t *watched, int64_t watched_count)
{
    for (; count; count--) {
        for (int index = 0; index < INPUT_WORDS; index++)
            state[index] = *rows++;
        hdcast_step((model_state *)state, tables, *rows++);
        for (int64_t index = 0; index < watched_count; index++)
            *outputs++ = state[watched[index]];
    }
}
"""


def library_source(program: Program) -> str:
    input_words = INPUTS_AT + program.shape.input_count
    preamble = f"#include <stdint.h>\n#define INPUT_WORDS {input_words}\n"
    return preamble + c_kernel(program, "model") + DRIVER


@lru_cache(maxsize=64)
def _loaded(source: str) -> ctypes.CDLL:
    loaded = library.load(source)
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    loaded.hdcast_run.argtypes = (pointer, pointer, pointer, count, pointer, pointer, count)
    return loaded


@lru_cache(maxsize=64)
def _library(program: Program) -> ctypes.CDLL:
    return _loaded(library_source(program))


class Simulator:
    """Runs a model from its state. `words` is the live state, and `step_fixed(q)` one step."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.words = model.with_state(model.state).state
        self._tables = np.frombuffer(model.program.table_bytes, np.int32).copy()
        self._library = _library(model.program)
        # These hold references to the arrays, so `step_fixed` stays safe if it outlives `self`.
        self._pointers = [
            array.ctypes.data_as(ctypes.c_void_p) for array in (self.words, self._tables)
        ]
        self.step_fixed = partial(self._library.hdcast_step, *self._pointers)

    def run(self, rows: Words) -> Words:
        """Step through `Model.rows`, and return the frame's outputs after each."""
        return self.watch(rows, self.model.outputs)

    def watch(self, rows: Words, indices: Any) -> Words:
        """Step through the rows, and return the words of the state at `indices` after each."""
        rows = np.ascontiguousarray(rows, np.int32)
        if rows.ndim != 2 or rows.shape[1] != self.model.outputs.start + 1:
            raise ValueError(f"rows of shape {rows.shape} are not this model's")
        watched = np.ascontiguousarray(indices, np.int32)
        self.words.take(watched)  # raises unless they are all within the state
        watched %= len(self.words)
        outputs = np.empty((len(rows), len(watched)), np.int32)
        self._library.hdcast_run(
            *self._pointers,
            rows.ctypes.data,
            len(rows),
            outputs.ctypes.data,
            watched.ctypes.data,
            len(watched),
        )
        return outputs

    def table(self, name: str) -> Words:
        """A live table, for the trainer to try values in, within those that were proved."""
        start = self.model.program.table_offsets[name] // 4
        return self._tables[start : start + len(self.model.program.tables[name])]

    def state(self) -> Words:
        return self.words.copy()

    def close(self) -> None:
        """A simulator holds nothing that needs closing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        return Simulator, (self.model.with_state(self.words),)
