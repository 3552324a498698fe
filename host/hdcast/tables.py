"""Figures and tables as text for people."""

import math
from collections.abc import Sequence
from html import escape

Table = list[list[str]]  # the first row is the header


def figure(value: float) -> str:
    """Four significant digits, without an exponent at ordinary sizes."""
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.4g}"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def aligned(table: Table, text_columns: int = 1) -> str:
    """Lines in which the first columns are aligned left and the others right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in table
    )


def html_table(table: Table, text_columns: int = 1, caption: str = "") -> str:
    """The same as HTML, for a page or a notebook. An empty header is left out."""

    def row(cells: list[str], tag: str) -> str:
        sides = ["left"] * text_columns + ["right"] * len(cells)
        return "".join(
            f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=False)
        )

    rows = [row(table[0], "th")] * any(table[0]) + [row(cells, "td") for cells in table[1:]]
    title = f"<caption>{escape(caption)}</caption>" if caption else ""
    body = "".join(f"<tr>{cells}</tr>\n" for cells in rows)
    # These classes keep a notebook from reading the text between two dollar signs as TeX.
    return f'<table class="tex2jax_ignore mathjax_ignore">{title}{body}</table>'
