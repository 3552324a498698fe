"""From the kernel's source and a model to proved, printed code."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from hdcast_codegen import ir
from hdcast_codegen.c import declarations
from hdcast_codegen.c.printer import Unit
from hdcast_codegen.freezing import FrozenProgram
from hdcast_codegen.program import Program
from hdcast_codegen.prove import prove
from hdcast_codegen.simplify import Audience, simplified
from hdcast_codegen.specialize import specialize
from hdcast_codegen.tidy import remove_dead_code
from hdcast_codegen.viper import printer as viper
from hdcast_firmware.kernel.step import step

_proved: WeakKeyDictionary[Program, dict[Any, ir.Kernel]] = WeakKeyDictionary()


def proved_kernel(program: Program, entry: Any = step) -> ir.Kernel:
    """Raises KernelError unless `entry` is within the subset and safe for this model.

    The result is shared, and must not be changed.
    """
    if isinstance(program, FrozenProgram) and entry is step:
        return program.step
    kernels = _proved.setdefault(program, {})
    if entry not in kernels:
        kernel = specialize(entry, program)
        prove(kernel)
        kernels[entry] = kernel
    return kernels[entry]


def tidied_kernel(program: Program, audience: Audience, entry: Any = step) -> ir.Kernel:
    kernel = simplified(proved_kernel(program, entry), audience)
    remove_dead_code(kernel)
    return kernel


def c_unit(
    program: Program, name: str, audience: Audience, public: Mapping[str, int | None] | None = None
) -> Unit:
    """A unit that has the function `NAME_kernel`, and may be given more."""
    unit, types = Unit(name, audience, public), declarations.Types(name)
    parameters = f"{types.state}, {types.tables}, int32_t reading"
    # A header's user may call it from several places. Native code must be one function.
    linkage = "static inline" if unit.is_read else f"{unit.upper}_INLINE"
    signature = f"{linkage} int32_t {name}_kernel({parameters})"
    unit.add(tidied_kernel(program, audience), signature, types)
    return unit


def c_types(program: Program, name: str) -> str:
    """`NAME_state` and `NAME_tables_type`."""
    return f"{declarations.state_type(program, name)}\n\n{declarations.tables_type(program, name)}"


def c_kernel(program: Program, name: str) -> str:
    """The two types, and a function `NAME_kernel` that does not rely on the tables' values."""
    return f"{c_types(program, name)}\n\n{c_unit(program, name, Audience.SIMULATOR).text()}"


def viper_kernel(program: Program, word_bits: int) -> viper.Function:
    return viper.function(proved_kernel(program), viper.STEP, word_bits, program.state_words)
