"""Matching the names that users type to the columns of a table."""

import difflib
import fnmatch
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from hdcast.errors import HdcastError
from hdcast.tables import listing


def simplified(name: str) -> str:
    """A name without case, spacing, punctuation or a logger's serial numbers."""
    return re.sub(r"\([^()]*s/n[^()]*\)|[\W_]", "", unicodedata.normalize("NFC", name).casefold())


def named_like(pattern: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, simplified(name))]


def unique_names(cells: Sequence[str]) -> list[str]:
    """Unnamed columns get their number, and so do all that share a name."""
    names = [" ".join(cell.split()) for cell in cells]
    uses = Counter(names)
    return [
        name if name and uses[name] == 1 else f"{name} (column {number})".lstrip()
        for number, name in enumerate(names, 1)
    ]


def listed(names: Sequence[str], most: int = 12) -> str:
    return listing([repr(name[:80]) for name in names], most)


class Names:
    """Looks names up. If `exact`, a part of a name is not enough. Of `labels`, which messages
    may precede, the start counts for no more than a later word."""

    def __init__(self, names: Sequence[str], exact: bool, labels: bool = False) -> None:
        self.names, self.exact, self.labels = list(names), exact, labels
        self._known = set(names)
        self._by_simple = defaultdict(list)
        for name in names:
            self._by_simple[simplified(name)].append(name)

    def find(self, wanted: str) -> str | None:
        if wanted in self._known:
            return wanted
        simple = simplified(wanted)
        found = self._by_simple[simple] if simple else []
        if not found and re.fullmatch(r"[0-9]{1,9}", wanted):
            numbered = self.labels or any(name.isdecimal() for name in self.names)
            within = 1 <= int(wanted) <= len(self.names)
            return self.names[int(wanted) - 1] if within and not numbered else None
        if not found and simple and not self.exact and self.matching(wanted) is None:
            found = [name for name in self.names if simplified(name).startswith(simple)]
            if self.labels or not found:
                word = re.compile(rf"(?i)[\W_]{re.escape(wanted)}" + r"\b" * (len(simple) < 3))
                found += [name for name in self.names if word.search(name) and name not in found]
        if len(found) > 1:
            raise HdcastError(f"{wanted!r} could be {listed(found)}; give the whole name")
        return found[0] if found else None

    def matching(self, wanted: str) -> list[str] | None:
        """The names that a glob pattern matches, or None if `wanted` is not a pattern."""
        if wanted in self._known or not re.search(r"[*?]|\[.-.\]", wanted):
            return None
        return list(filter(re.compile(fnmatch.translate(wanted), re.IGNORECASE).match, self.names))

    def several(self, wanted: str) -> list[str]:
        """The columns of one name, or of several joined by commas or " + ": all, or none."""
        parts = [wanted] if wanted in self._known else wanted.split(" + ")
        found = [self.find(part) for part in Names(self.names, False).split(parts)]
        return [name for name in found if name and all(found)]

    def split(self, wanted: Sequence[str]) -> tuple[str, ...]:
        """Take "a,b" as two names, unless it is a column's own name or the start of one."""
        own = [simplified(name) for name in self.names if "," in name]
        whole = [t for t in wanted if self.exact or any(n.startswith(simplified(t)) for n in own)]
        parts = (part for t in wanted for part in ([t] if t in whole else t.split(",")))
        return tuple(filter(None, map(str.strip, parts)))

    def absent(self, wanted: str, option: str) -> HdcastError:
        close = difflib.get_close_matches(wanted, self.names, 1)
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        remedy = "the model needs it, and the log has" if self.exact else f"set {option} to one of"
        return HdcastError(f"there is no column {wanted!r}{hint}; {remedy} {listed(self.names)}")
