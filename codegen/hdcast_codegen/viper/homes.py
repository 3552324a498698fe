"""Where each local lives: in a register, on the stack or, once that is full, after the state.

The second argument's register, `hot`, is lent to whichever local is busiest at the time. The
state's is lent too, for a loop or a page, where the state itself is little used.
"""

import heapq
import keyword
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from hdcast_codegen import ir
from hdcast_codegen.loops import frequencies, passes
from hdcast_codegen.tidy import Nesting, Span, lifetimes, source_names
from hdcast_codegen.viper.lowering import STATE, TABLES

HOT = "hot"
KEPT_STATE = ir.Var("kept_state")
# Thumb reaches 256 words of a frame, and the operands that wait in an expression take some.
STACK_LOCALS = 220
_RESERVED = frozenset(
    [HOT, STATE.name, TABLES.name, KEPT_STATE.name, "int", "uint", "const", *keyword.kwlist]
)
_COST_OF_KEPT_STATE = 1.5  # of each use, and of bringing it back, in uses of a local


@dataclass
class Homes:
    names: dict[Any, str]
    spilled: dict[Any, int] = field(default_factory=dict)  # words after the state
    lends_state: bool = False
    has_tables: bool = False


def _best_schedule(choices: list[tuple[Span, float, Any]]) -> tuple[float, list[Any]]:
    """Weighted interval scheduling: of choices that never overlap, those that gain most."""
    ends, best = [-2], [(0.0, 0, None)]
    for (first, last), gain, choice in sorted(choices, key=lambda each: each[0][1]):
        earlier = bisect_left(ends, first) - 1
        if best[earlier][0] + gain > best[-1][0]:
            ends.append(last)
            best.append((best[earlier][0] + gain, earlier, choice))
    chosen: list[Any] = []
    place = len(best) - 1
    while place:
        _, place, choice = best[place]
        chosen.append(choice)
    return best[-1][0], chosen


class _Lender:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel, self.frequencies = kernel, frequencies(kernel.body)
        self.extents: dict[ir.Statement, Span] = {}
        self.spans = lifetimes(kernel, self.extents)
        self.uses: dict[Any, float] = Counter()  # type: ignore[assignment]
        self.users: dict[Any, list[ir.Statement]] = {}
        for statement, frequency in self.frequencies.items():
            is_loop = type(statement) is ir.Loop or type(statement) is ir.BitLoop
            weight = frequency * passes(statement) * 2 if is_loop else frequency
            for local in (*ir.locals_read(statement), *ir.written(statement)):
                self.uses[local] += weight * (0.25 if type(statement) is ir.BitLoop else 1)
                self.users.setdefault(local, []).append(statement)
        self.has_tables = TABLES in self.spans
        for base in (STATE, TABLES):
            self.spans.pop(base, None)

    def take(self, chosen: list[Any], name: str) -> dict[Any, str]:
        for local in chosen:
            del self.spans[local]
        return dict.fromkeys(chosen, name)

    def lend_hot(self) -> dict[Any, str]:
        choices = [(span, self.uses[local], local) for local, span in self.spans.items()]
        return self.take(_best_schedule(choices)[1], HOT)

    def stretches(self, nesting: Nesting) -> list[tuple[ir.Statement, ir.Statement]]:
        """Each loop, and the statements around each local that is used several times."""
        found = [(s, s) for s in self.frequencies if type(s) in (ir.Loop, ir.BitLoop)]
        for local in self.spans:
            users = self.users.get(local, [])
            if len(users) > 2 and local not in self.kernel.parameters:
                found.append(nesting.around(users[0], users[-1]))
        return list(dict.fromkeys(found))

    def lend_state(self) -> dict[Any, str]:
        nesting, by_birth = Nesting(self.kernel.body), list(self.spans.items())
        births = [first for _, (first, _) in by_birth]
        users = self.users.get(STATE, [])
        needed_at = [self.extents[user][0] for user in users]
        needs = [0.0, *accumulate(self.frequencies[user] for user in users)]
        choices = []
        for first, last in self.stretches(nesting):
            block = nesting.blocks[first]
            start, end = self.extents[first][0], self.extents[last][1]
            cost = needs[bisect_right(needed_at, end)] - needs[bisect_left(needed_at, start + 1)]
            cost = (cost + self.frequencies[first]) * _COST_OF_KEPT_STATE
            born = by_birth[bisect_left(births, start) : bisect_right(births, end)]
            gain, chosen = _best_schedule([(s, self.uses[v], v) for v, s in born if s[1] <= end])
            run = block[block.index(first) : block.index(last) + 1] if gain > cost else []
            if run and not ir.leaves_loop(run):
                choices.append(((start, end), gain - cost, (block, run, chosen)))
        lent: dict[Any, str] = {}
        kept = ir.on_locals(lambda local: KEPT_STATE if local == STATE else local)
        for block, run, chosen in _best_schedule(choices)[1]:
            for statement in list(ir.walk(run))[1:]:  # the first reads before it writes
                ir.change_operands(statement, kept)
            back = ir.Assign(STATE, KEPT_STATE, origin=run[-1].origin)
            block.insert(block.index(run[-1]) + 1, back)
            lent |= self.take(chosen, STATE.name)
        return lent

    def slots(self) -> list[list[Any]]:
        """The locals in as few groups as can be, none of which has two alive at once."""
        slots: list[list[Any]] = []
        busy: list[tuple[int, int]] = []
        for local, (first, last) in self.spans.items():
            if busy and busy[0][0] < first:
                slot = heapq.heappop(busy)[1]
            else:
                slot = len(slots)
                slots.append([])
            slots[slot].append(local)
            heapq.heappush(busy, (last, slot))
        return sorted(slots, key=lambda slot: -sum(self.uses[local] for local in slot))


def find_homes(kernel: ir.Kernel, word_bits: int) -> Homes:
    """Also puts into the kernel the statements that take the state's register back."""
    lender = _Lender(kernel)
    homes = Homes({base: base.name for base in (STATE, TABLES, KEPT_STATE)} | lender.lend_hot())
    homes.has_tables = lender.has_tables
    room = STACK_LOCALS if word_bits == 32 else len(lender.spans)
    if len(lender.slots()) <= room:
        lent = lender.lend_state()
        homes.names |= lent
        homes.lends_state = bool(lent)
    slots = lender.slots()
    if len(slots) < STACK_LOCALS:
        names = source_names(lender.spans, _RESERVED)
        if len(set(names.values())) <= STACK_LOCALS:
            homes.names |= names
            return homes
    for number, slot in enumerate(slots):
        if number < room:
            homes.names |= dict.fromkeys(slot, f"local_{number}")
        else:
            homes.spilled |= dict.fromkeys(slot, number - room)
    return homes
