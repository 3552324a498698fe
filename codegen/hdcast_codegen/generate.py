"""From the kernel's source and a model to proved, printed code."""

import copy
from typing import Any
from weakref import WeakKeyDictionary

from hdcast_codegen import c_printer, ir, viper_printer
from hdcast_codegen.program import Program
from hdcast_codegen.prove import prove
from hdcast_codegen.specialize import specialize
from hdcast_codegen.tidy import tidy, with_source_names
from hdcast_firmware.kernel.step import step

_proved: WeakKeyDictionary[Program, ir.Kernel] = WeakKeyDictionary()


def proved_kernel(program: Program, entry: Any = step) -> ir.Kernel:
    """Raises KernelError unless `entry` is within the subset and safe for this model."""
    kernel = specialize(entry, program)
    prove(kernel)
    tidy(kernel)
    return kernel


def _copied(body: list[ir.Statement]) -> list[ir.Statement]:
    statements = [copy.copy(statement) for statement in body]
    for statement in statements:
        for name, part in vars(statement).items():
            if isinstance(part, list):
                setattr(statement, name, _copied(part))
    return statements


def step_kernel(program: Program) -> ir.Kernel:
    """A copy, free to change, of the model's proved step."""
    if program not in _proved:
        _proved[program] = proved_kernel(program)
    return ir.Kernel(_copied(_proved[program].body), _proved[program].result)


def c_kernel(program: Program, name: str, kernel: ir.Kernel | None = None) -> str:
    """The types `NAME_state` and `NAME_tables_type`, and the function `NAME_kernel`."""
    return "\n\n".join(
        [
            c_printer.state_type(program, name),
            c_printer.tables_type(program, name),
            c_printer.function(with_source_names(kernel or step_kernel(program)), name),
        ]
    )


def viper_kernel(program: Program, word_bits: int) -> tuple[list[str], list[str]]:
    kernel = step_kernel(program)
    viper_printer.lend_register(kernel)
    return viper_printer.function(with_source_names(kernel), word_bits)
