"""Matching the names that users type to the columns of a table."""

import difflib
import fnmatch
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from hdcast.errors import HdcastError


def simplified(name: str) -> str:
    """A name without case, spacing, punctuation or a logger's serial numbers."""
    return re.sub(r"\([^()]*s/n[^()]*\)|[\W_]", "", unicodedata.normalize("NFC", name).casefold())


def unique_names(cells: Sequence[str]) -> list[str]:
    """Unnamed columns get their number, and so do all that share a name."""
    names = [" ".join(cell.split()) for cell in cells]
    uses = Counter(names)
    return [
        name if name and uses[name] == 1 else f"{name} (column {number})".lstrip()
        for number, name in enumerate(names, 1)
    ]


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(repr(name[:80]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


class Names:
    """Looks names up among `names`. If `exact`, the start of a name is not enough."""

    def __init__(self, names: Sequence[str], exact: bool) -> None:
        self.names, self.exact = list(names), exact
        self._known = set(names)
        self._by_simple: dict[str, list[str]] = {}
        for name in names:
            self._by_simple.setdefault(simplified(name), []).append(name)

    def find(self, wanted: str) -> str | None:
        if wanted in self._known:
            return wanted
        simple = simplified(wanted)
        found = self._by_simple.get(simple, []) if simple else []
        if not found and re.fullmatch(r"[0-9]{1,9}", wanted):
            numbered = any(name.isdecimal() for name in self.names)
            within = 1 <= int(wanted) <= len(self.names)
            return self.names[int(wanted) - 1] if within and not numbered else None
        if not found and simple and not self.exact:
            found = [name for name in self.names if simplified(name).startswith(simple)]
        if len(found) > 1:
            raise HdcastError(f"{wanted!r} could be {listed(found)}; give the whole name")
        return found[0] if found else None

    def matching(self, wanted: str) -> list[str] | None:
        """The names that a glob pattern matches, or None if `wanted` is not a pattern."""
        if wanted in self._known or not re.search(r"[*?]|\[.-.\]", wanted):
            return None
        pattern = re.compile(fnmatch.translate(wanted), re.IGNORECASE)
        return [name for name in self.names if pattern.match(name)]

    def several(self, wanted: str) -> list[str] | None:
        """One column, or several joined by commas or by " + "."""
        parts = re.split(r",| \+ ", wanted)
        if len(parts) > 1 and wanted not in self._known:
            found = [name for part in parts if (name := self.find(part.strip()))]
            if len(found) == len(parts):
                return found
        name = self.find(wanted)
        return [name] if name else None

    def split(self, wanted: tuple[str, ...]) -> tuple[str, ...]:
        """Take "a,b" as two names, unless it is a column's own name or the start of one."""
        parts: list[str] = []
        for text in wanted:
            own = [name for name in self.names if "," in name] if "," in text else []
            whole = self.exact or any(simplified(n).startswith(simplified(text)) for n in own)
            parts += [text] if whole or "," not in text else map(str.strip, text.split(","))
        return tuple(filter(None, parts))

    def absent(self, wanted: str, option: str) -> HdcastError:
        close = difflib.get_close_matches(wanted, self.names, 1)
        hint = f" (did you mean {close[0]!r}?)" if close else ""
        remedy = "the model needs it, and the log has" if self.exact else f"set {option} to one of"
        return HdcastError(f"there is no column {wanted!r}{hint}; {remedy} {listed(self.names)}")
