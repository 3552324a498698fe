"""The lives of locals: what is never used, what can share a place, and what to call it."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from itertools import count
from typing import Any

from hdcast_codegen import ir

Span = tuple[int, int]


def rename(kernel: ir.Kernel, names: Mapping[Any, Any]) -> None:
    """Replace each local that has an entry in `names`, and drop copies onto themselves."""
    if not names:
        return
    change = ir.on_locals(lambda local: names.get(local, local))

    def visit(body: ir.Block) -> None:
        for statement in body:
            ir.change_operands(statement, change)
            ir.change_written(statement, change)
            for block in ir.blocks_of(statement):
                visit(block)
        body[:] = [s for s in body if type(s) is not ir.Assign or s.target != s.value]

    visit(kernel.body)
    kernel.result = change(kernel.result)
    kernel.parameters = tuple(map(change, kernel.parameters))


def lifetimes(kernel: ir.Kernel, extents: Any = None) -> dict[ir.Local, Span]:
    """The first and last position at which each local matters; in `extents`, each statement's.

    A statement reads at an even position and writes at the next one.
    """
    firsts = dict.fromkeys(kernel.parameters, -1)
    lasts = dict(firsts)
    positions = count(0, 2)

    def visit(body: ir.Block, touched: list[ir.Local]) -> None:
        for statement in body:
            start = next(positions)
            end, before = start + 1, len(touched)
            for position, each in (
                (start, ir.locals_read(statement)),
                (end, ir.written(statement)),
            ):
                for local in each:
                    firsts.setdefault(local, position)
                    lasts[local] = position
                touched += each
            if blocks := ir.blocks_of(statement):
                for block in blocks:
                    visit(block, touched)
                end = next(positions)
                if type(statement) is not ir.If:  # the next pass needs what came before the loop
                    lasts.update((t, end) for t in touched[before:] if firsts[t] <= start + 1)
            if extents is not None:
                extents[statement] = start, end

    visit(kernel.body, [])
    end = next(positions)
    for local in ir.locals_in(kernel.result):
        firsts.setdefault(local, end)
        lasts[local] = end
    return {local: (first, lasts[local]) for local, first in firsts.items()}


def _needed(body: ir.Block, live: set[Any], at_break: set[Any], prune: bool) -> ir.Block:
    """The statements that matter. `live` goes from what is read after them to what before."""
    kept = []
    for statement in reversed(body):
        if type(statement) is ir.Break:
            live.clear()
            live |= at_break
        elif type(statement) is ir.If:
            other = set(live)
            then = _needed(statement.then, live, at_break, prune)
            otherwise = _needed(statement.otherwise, other, at_break, prune)
            live |= other
            if not then and not otherwise:
                continue
            if prune and then:
                statement.then, statement.otherwise = then, otherwise
            elif prune:
                statement.condition = ir.negated(statement.condition)
                statement.then, statement.otherwise = otherwise, []
        elif type(statement) is ir.Loop or type(statement) is ir.BitLoop:
            if not _needed_loop(statement, live, prune):
                continue
        elif targets := ir.written(statement):
            if targets[0] not in live:
                continue
            live.remove(targets[0])
        live.update(ir.locals_read(statement))
        kept.append(statement)
    return kept[::-1]


def _needed_loop(loop: ir.Loop | ir.BitLoop, live: set[Any], prune: bool) -> bool:
    after, size = set(live), None
    live.update(ir.locals_read(loop))
    while size != (size := len(live)):
        entering = set(live)
        body = _needed(loop.body, entering, after, False)
        live |= entering
    if prune:
        loop.body = _needed(loop.body, set(live), after, True)
    own = ir.locals_read(loop)  # the word of bits, which matters only to the loop
    matters = any(ir.stored(s) or {*ir.written(s)} & after for s in ir.walk(body))
    live.difference_update(each for each in ir.written(loop) if each not in own)
    if not matters:
        live &= after
    return matters


def remove_dead_code(kernel: ir.Kernel) -> None:
    kernel.body = _needed(kernel.body, set(ir.locals_in(kernel.result)), set(), True)


def needed_by(body: ir.Block, results: list[ir.Local]) -> set[ir.Local]:
    """The locals that `body` reads before it sets them, or may pass on as `results`."""
    live = set(results)
    _needed(body, live, set(), False)
    return live


class _Webs:
    """Gives each value of a local a name of its own, unless a later read may see several."""

    def __init__(self) -> None:
        self.joined: dict[ir.Local, ir.Local] = {}
        self.numbers = count()
        self.current: dict[ir.Local, tuple[ir.Local, ...]] = {}
        self.carried: list[ir.Local] = []  # round the innermost loop
        self.at_entry: list[ir.Local] = []

    def root(self, web: ir.Local) -> ir.Local:
        while web in self.joined:
            web = self.joined[web]
        return web

    def join(self, *webs: ir.Local) -> ir.Local:
        first, *others = map(self.root, webs)
        self.joined.update((other, first) for other in others if other != first)
        return first

    def read(self, local: ir.Local) -> ir.Local:
        webs = self.current.get(local, (local,))
        if len(webs) > 1:
            webs = self.current[local] = (self.join(*webs),)
        return webs[0]

    def write(self, local: ir.Local) -> ir.Local:
        web = local._replace(name=f"{local.name}#@{next(self.numbers)}")
        self.current[local] = (web,)
        return web

    def come_round(self) -> None:
        for local, web in zip(self.carried, self.at_entry, strict=True):
            self.join(web, self.read(local))

    def visit(self, body: ir.Block) -> None:
        read = ir.on_locals(self.read)
        for statement in body:
            if type(statement) is ir.Loop or type(statement) is ir.BitLoop:
                self.loop(statement)
                continue
            ir.change_operands(statement, read)
            ir.change_written(statement, self.write)
            if type(statement) is ir.Break:
                self.come_round()
            elif type(statement) is ir.If:
                other = dict(self.current)
                self.visit(statement.then)
                self.current, other = other, self.current
                self.visit(statement.otherwise)
                for local, webs in other.items() - self.current.items():
                    self.current[local] = tuple(dict.fromkeys(webs + self.current.get(local, ())))

    def loop(self, loop: ir.Loop | ir.BitLoop) -> None:
        outer = self.carried, self.at_entry
        changed = {local: None for s in ir.walk(loop.body) for local in ir.written(s)}
        ir.change_operands(loop, self.read)
        ir.change_written(loop, self.write)
        self.carried = [local for local in changed if local in self.current]
        self.at_entry = [self.read(local) for local in self.carried]
        self.visit(loop.body)
        self.come_round()
        self.carried, self.at_entry = outer


def split_locals(kernel: ir.Kernel) -> None:
    """Shorter lives share registers better."""
    webs = _Webs()
    webs.current = {parameter: (parameter,) for parameter in kernel.parameters}
    webs.visit(kernel.body)
    kernel.result = ir.on_locals(webs.read)(kernel.result)
    rename(kernel, {web: webs.root(web) for web in webs.joined})


def unsplit_locals(kernel: ir.Kernel) -> None:
    each = {local for s in ir.walk(kernel.body) for local in (*ir.locals_read(s), *ir.written(s))}
    each.update(kernel.parameters)
    rename(kernel, {local: local._replace(name=local.name.partition("#@")[0]) for local in each})


def merge_copies(kernel: ir.Kernel, is_nameless: Callable[[ir.Local], bool]) -> None:
    """Make `b = a` vanish where a's life ends as b's begins. A nameless a takes b's name."""
    extents: dict[ir.Statement, Span] = {}
    spans = lifetimes(kernel, extents)
    roots: dict[ir.Local, ir.Local] = {}
    names: dict[ir.Local, ir.Local] = {}
    for statement in ir.walk(kernel.body):
        if type(statement) is ir.Assign and type(source := statement.value) is ir.Var:
            target = statement.target
            if (
                type(target) is ir.Var
                and (spans[source][1], spans[target][0]) == extents[statement]
            ):
                root = roots[target] = roots.get(source, source)
                if is_nameless(names.get(root, root)):
                    names[root] = target
    rename(kernel, {copy: names.get(root, root) for copy, root in roots.items()} | names)


def fold_temporaries(kernel: ir.Kernel, is_wanted: Callable[[Any, ir.Statement], bool]) -> None:
    """Put `x = a` into the next statement, if that is x's only use and `is_wanted` of the two."""
    mentions: Counter[Any] = Counter(ir.locals_in(kernel.result) * 2)
    for statement in ir.walk(kernel.body):
        mentions.update([*ir.locals_read(statement), *ir.written(statement)])

    def visit(body: ir.Block) -> None:
        kept: ir.Block = []
        for statement in body:
            while (
                kept
                and type(last := kept[-1]) is ir.Assign
                and mentions[last.target] == 2
                and last.target in ir.locals_read(statement)
                and is_wanted(last, statement)
            ):
                value = {last.target: last.value}
                ir.change_operands(statement, ir.on_locals(lambda x, v=value: v.get(x, x)))  # type: ignore[misc]
                kept.pop()
            for block in ir.blocks_of(statement):
                visit(block)
            kept.append(statement)
        body[:] = kept

    visit(kernel.body)


def numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(2))


def source_names(spans: dict[ir.Local, Span], reserved: Set[str]) -> dict[ir.Local, str]:
    """Each local's name in the source, numbered only where two of a name are alive at once."""
    busy_until: dict[str, int] = {}
    kinds: dict[str, Any] = {}
    names = {}
    for local, (first, last) in spans.items():
        name = names[local] = next(
            name
            for name in numbered(ir.stem(local))
            if busy_until.get(name, -2) < first
            and kinds.get(name, local[1]) == local[1]
            and name not in reserved
        )
        busy_until[name], kinds[name] = last, local[1]
    return names


class Nesting:
    """Which statement lies within which."""

    def __init__(self, body: ir.Block) -> None:
        self.blocks = dict.fromkeys(body, body)
        self.paths: dict[ir.Statement, tuple[ir.Statement, ...]] = {s: (s,) for s in body}
        for outer in ir.walk(body):
            for block in ir.blocks_of(outer):
                for inner in block:
                    self.blocks[inner], self.paths[inner] = block, (*self.paths[outer], inner)

    def around(self, first: ir.Statement, last: ir.Statement) -> tuple[ir.Statement, ir.Statement]:
        """The ends of the least run of one block's statements that holds both."""
        pairs = zip(self.paths[first], self.paths[last], strict=False)
        return [pair for pair in pairs if self.blocks[pair[0]] is self.blocks[pair[1]]][-1]
