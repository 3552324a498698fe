"""Runs the kernel's source as ordinary Python: slow, and free of the generator."""

from typing import Any

from hdcast_codegen.program import Program, Words
from hdcast_firmware.kernel.language import Lane
from hdcast_firmware.kernel.step import step


class _Elements:
    """A field from some element on. Its attributes are the lanes of that first element."""

    def __init__(self, words: list[int], start: int, lanes: tuple[Lane, ...]) -> None:
        vars(self).update(words=words, start=start, lanes=lanes)

    def _at(self, index: int) -> "_Elements":
        return _Elements(self.words, self.start + index * len(self.lanes), self.lanes)

    def _lane(self, name: str) -> int:
        return [lane.name for lane in self.lanes].index(name)

    def __getattr__(self, name: str) -> Any:
        word = self.words[self.start + self._lane(name)]
        return word & 0xFFFFFFFF if self.lanes[self._lane(name)].packed else word

    def __setattr__(self, name: str, value: int) -> None:
        if self.lanes[self._lane(name)].packed:
            value = (value ^ 1 << 31) - (1 << 31)
        self.words[self.start + self._lane(name)] = value

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._at(index.start)
        return self._at(index) if len(self.lanes) > 1 else getattr(self._at(index), "")

    def __setitem__(self, index: int, value: int) -> None:
        setattr(self._at(index), "", value)


class Interpreter:
    """The kernel's `m`, over a list of the state's words."""

    def __init__(self, program: Program, state: Words) -> None:
        tables = {name: values.tolist() for name, values in program.tables.items()}
        vars(self).update(
            vars(program.shape), **tables, layout=program.layout, words_=state.tolist()
        )

    def _field(self, name: str) -> _Elements:
        placed = self.layout[name]
        elements = _Elements(self.words_, placed.start, placed.field.lanes)
        return elements[self.selected * placed.each :] if placed.copies > 1 else elements

    def __getattr__(self, name: str) -> Any:
        field = self._field(name)
        return field[0] if self.layout[name].field.size is None else field

    def __setattr__(self, name: str, value: int) -> None:
        self._field(name)[0] = value

    def state_words(self) -> list[int]:
        """The live state: write the frame's inputs into it before a step."""
        return self.words_

    def step_fixed(self, reading: int) -> int:
        return step(self, reading)
