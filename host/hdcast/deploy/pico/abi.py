"""Whether a build of MicroPython can load our modules, going by its `sys.implementation._mpy`."""

from hdcast.compile.toolchain import FIRST_MICROPYTHON, MPY_VERSION
from hdcast.errors import HdcastError

# In the order of the field in `_mpy`.
_ARCHITECTURES = (
    *(None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"),
    *("xtensa", "xtensawin", "rv32imc"),
)


def architecture(mpy: int, firmware: str) -> str:
    """What mpy-cross must compile for. `firmware` names it in a refusal."""
    version, number = (mpy & 255, mpy >> 8 & 3), mpy >> 10 & 15
    if version < MPY_VERSION:
        raise HdcastError(
            f"{firmware} is too old; install {FIRST_MICROPYTHON} or later from micropython.org"
        )
    if version > MPY_VERSION:
        raise HdcastError(
            "{} loads .mpy files of version {}.{}, and this hdcast writes {}.{}; upgrade hdcast, "
            "or use an earlier MicroPython".format(firmware, *version, *MPY_VERSION)
        )
    found = _ARCHITECTURES[number] if number < len(_ARCHITECTURES) else None
    if found is None:
        raise HdcastError(
            f"{firmware} cannot load machine code that hdcast can make; "
            "install a build with the native emitter, or use `hdcast export --format c`"
        )
    return "armv6m" if found.startswith("armv7") else found  # every later Cortex-M runs it too
