"""Lines that people type: readings in their own units, and a few words."""

import sys

from hdcast_firmware.session import Session
from hdcast_firmware.store import FROZEN, SEQUENCE

if sys.implementation.name != "micropython":
    from collections.abc import Iterable
    from typing import Any

_COMMANDS = "chance surprise status freeze learn save reset"
_MISSING_WORDS = ("?", "nan", "na", "none", "missing")
_PIECE_VALUES = 64
_LARGEST = 1e38  # about what a board's float holds
_DAYS_BEFORE_MONTH = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365)


def answer(session: Session, line: str) -> "Iterable[bytes]":
    """Carry out a line, and return its reply in pieces, since a forecast can be long.

    A mistake raises ValueError and changes nothing.
    """
    words = _split(line)
    session.quit_trial()
    reply = _command(session, words) if words and words[0].isalpha() else None
    if reply:
        return (reply.encode() + b"\r\n",)
    _step(session, words)
    return _forecast(session.module, session.model)


def _command(session: Session, words: "list[str]") -> "str | None":
    command, store = " ".join(words).lower(), session.store
    if command == "help":
        return _help(session.module)
    if command == "status":
        return _status(session)
    if words[0].lower() == "chance":
        return _chance(session, words[1:])
    if command == "surprise":
        return "surprise=" + _rounded(session.model.surprise())
    if command in ("freeze", "learn"):
        store.changed()
        store.ledger[FROZEN] = int(command == "freeze")
        return "ok frozen" if command == "freeze" else "ok learning"
    if command == "reset":
        raise ValueError("reset forgets everything learned; to go ahead, send: reset yes")
    if command in ("save", "reset yes"):
        if not (session.save() if command == "save" else session.reset()):
            raise ValueError(f"not saved: {store.problem}")
        return "ok saved" if command == "save" else "ok reset"
    return None


def _split(line: str) -> "list[str]":
    """Split at spaces, except between double quotes."""
    if '"' not in line:
        return line.split()
    pieces = line.split('"')
    if len(pieces) % 2 == 0:
        raise ValueError("a quote is not closed")
    for quoted in range(1, len(pieces), 2):
        pieces[quoted] = pieces[quoted].replace(" ", "\0")
    return [word.replace("\0", " ") for word in "".join(pieces).split()]


def _help(module: "Any") -> str:
    fields = [module.TARGET] + list(module.INPUTS)  # noqa: RUF005 (MicroPython lacks [*a])
    usage = " ".join(["<" + name + ">" for name in fields])
    if module.SERIES:
        usage += " series=NAME"
    if module.TICKS_PER_SECOND:
        usage += " [time=2030-01-31T12:00]"
    return f"ok send {usage} with ? for a missing value, or: {_COMMANDS}"


def _status(session: Session) -> str:
    store = session.store
    mode = "frozen" if store.ledger[FROZEN] else "learning"
    taken, refused, missing, error, move = session.model.record()
    errors = ["?" if mean is None else f"{mean:.4g}" for mean in (error, move)]
    problem = f"; the last save failed: {store.problem}" if store.problem else ""
    return (
        f"ok {mode} identity={session.module.IDENTITY:08x} sequence={store.ledger[SEQUENCE]} "
        f"unsaved={store.unsaved()} save_every={store.interval}s "
        f"taken={taken} refused={refused} missing={missing} "
        f"error={errors[0]} last_value_error={errors[1]}; {store.note}{problem}"
    )


def _chance(session: Session, words: "list[str]") -> str:
    named = {}
    for word in words:
        name, _, value = word.lower().partition("=")
        if name in ("above", "below", "within") and value:
            named[name] = _number(value)
    if not words or len(named) != len(words):
        raise ValueError("write it as: chance below=0 within=6, or with above=")
    return "chance=" + _rounded(session.model.chance(**named))


def _rounded(value: "float | None") -> str:
    return "?" if value is None else f"{value:.3f}"


def _step(session: Session, words: "list[str]") -> None:
    module, model = session.module, session.model
    values, named = [], {}
    for word in words:
        if "=" in word:
            name, _, named[name] = word.partition("=")
        else:
            values.append(word)
    if not values:
        raise ValueError("start with the reading, or ? if there is none; try: help")
    reading = _number(values[0])
    time = named.pop("time", None)
    series = named.pop("series", None)
    inputs = (
        _inputs(module, values[1:], named) if module.INPUTS or len(values) > 1 or named else None
    )
    ticks = module.MISSING if time is None else _ticks(module, time)
    if series not in (module.SERIES or (None,)):
        if not module.SERIES:
            raise ValueError("this model has only one series; leave out series=")
        raise ValueError(f"name one of the model's series, as in series={module.SERIES[0]}")

    session.store.changed()
    model.words[module.FROZEN_AT] = session.store.ledger[FROZEN]
    model.words[module.TIME_AT] = ticks
    model.step(reading, inputs, None, series)


def _inputs(module: "Any", in_order: "list[str]", named: "dict[str, str]") -> "list[Any]":
    names = module.INPUTS
    if in_order and (named or len(in_order) != len(names)):
        raise ValueError(f"expected the reading and {len(names)} other inputs; try: help")
    for name in named:
        if name not in names:
            raise ValueError(f"this model has no input called {name}; try: help")
    texts = in_order or [named.get(name, "?") for name in names]
    return [text if module.CATEGORIES[at] else _number(text) for at, text in enumerate(texts)]


def _number(text: str) -> "float | None":
    # float() alone takes "inf" and "1_0", and in MicroPython also "." and "-".
    if not text.strip("0123456789+-.eE") and text.lstrip("+-.")[:1].isdigit():
        try:
            number = float(text)
            if abs(number) < _LARGEST:
                # As an int, a meter's count keeps the digits that a board's float would lose.
                return int(text) if text.isdigit() else number
        except ValueError:
            pass
    if text.lower() in _MISSING_WORDS:
        return None
    if "," in text:
        raise ValueError("write decimals with a point, and put spaces between values")
    raise ValueError("not a reading or a command; try: help")


def _ticks(module: "Any", text: str) -> "Any":
    if not module.TICKS_PER_SECOND:
        raise ValueError("this model takes no time; leave out time=")
    return module.to_ticks(_milliseconds(text), module.TICKS_PER_SECOND)


def _milliseconds(text: str) -> int:
    """In integers throughout, because a board's floats cannot hold a time."""
    whole, _, fraction = text.partition(".")
    fields = whole.replace("T", "-").replace(" ", "-").replace(":", "-").split("-")
    digits = all(field.isdigit() for field in fields) and (fraction + "0").isdigit()
    seconds = None
    if digits and len(fields) == 1:
        seconds = int(whole)
    elif digits and len(fields) in (3, 5, 6) and whole.count("-") == 2:
        seconds = _seconds(*([int(field) for field in fields] + [0, 0, 0])[:6])
    if seconds is None:
        raise ValueError("write local time as time=2030-01-31T12:00:00, or as seconds since 1970")
    return 1000 * seconds + int((fraction + "000")[:3])


def _seconds(year: int, month: int, day: int, hour: int, minute: int, second: int) -> "int | None":
    if not (1970 <= year <= 9999 and 1 <= month <= 12 and hour < 24 and max(minute, second) < 60):
        return None
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    first, end = [_DAYS_BEFORE_MONTH[m] + (leap and m > 1) for m in (month - 1, month)]
    if not 1 <= day <= end - first:
        return None
    leap_days = (year - 1969) // 4 - (year - 1901) // 100 + (year - 1601) // 400
    days = 365 * (year - 1970) + leap_days + first + day - 1
    return ((days * 24 + hour) * 60 + minute) * 60 + second


def _forecast(module: "Any", model: "Any") -> "Iterable[bytes]":
    """In bytes, since MicroPython looks each new str up among all its names."""
    horizon, convert, text = module.HORIZON, model.from_fixed, b""
    first = module.OUTPUTS_AT + module.OUTPUT_WORDS - 3 * horizon
    for label in (b"forecast=%r", b" low=%r", b" high=%r"):
        stop = first + horizon
        while first < stop:
            count = stop - first if stop - first < _PIECE_VALUES else _PIECE_VALUES
            values = tuple(map(convert, model.words[first : first + count]))
            piece = (label + b",%r" * (count - 1)) % values
            text += piece.replace(b"None", b"?") if None in values else piece
            first, label = first + count, b",%r"
            if count == _PIECE_VALUES:
                yield text
                text = b""
    flags = model.status()
    yield text + (b" status=" + "+".join(flags).encode() + b"\r\n" if flags else b" status=ok\r\n")
