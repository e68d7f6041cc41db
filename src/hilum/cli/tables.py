"""Tables that fit the terminal. Nothing is cut, so that ids and paths can be copied."""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence

from hilum.telemetry import make_printable

WIDTH = 100  # where the output is no terminal
GAP = "  "
INDENT = "    "
NARROWEST_PROSE = 30


def measure_width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else WIDTH


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(*format_table(header, rows, measure_width()), sep="\n")


def format_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], width: int
) -> Iterator[str]:
    """Yield a table's lines. Columns that do not fit become labelled lines below each row.

    The last column is wrapped where that is enough, so it is the one for sentences.
    """
    table = [[make_printable(str(cell)) for cell in row] for row in (header, *rows)]
    sizes = [max(map(len, column)) for column in zip(*table, strict=True)]
    starts = [sum(sizes[:n]) + n * len(GAP) for n in range(len(sizes))]
    needs = [*sizes[:-1], _find_narrowest([row[-1] for row in table])]
    kept = next((n for n in range(1, len(sizes)) if starts[n] + needs[n] > width), len(sizes))

    for number, row in enumerate(table):
        line = GAP.join(map(str.ljust, row[:kept], sizes))
        if kept == len(row):
            yield from wrap(line[: starts[-1]], row[-1], width)
            continue
        yield line.rstrip()
        for title, cell in zip(header[kept:], row[kept:], strict=True):
            if number and cell:
                label = f"{title.capitalize()}: " if title else ""
                yield from wrap(INDENT + label, cell, width, 2 * INDENT)


def wrap(start: str, text: str, width: int, indent: str | None = None) -> Iterator[str]:
    """Continue `start` with `text`. Break between words, and at slashes in an overlong path."""
    indent = " " * len(start) if indent is None else indent
    line = start
    for word in re.findall(r"\S+ *", text):
        fits = len(indent + word.rstrip()) <= width
        for piece in [word] if fits else re.findall(r"[^/]*/+ *|[^/]+", word):
            if len(line + piece.rstrip()) > width and line.strip():
                yield line.rstrip()
                line = indent
            line += piece
    yield line.rstrip()


def _find_narrowest(cells: list[str]) -> int:
    """Return the least width at which a column of sentences can still be read."""
    longest_word = max((len(word) for cell in cells for word in cell.split()), default=0)
    return max(longest_word, min(max(map(len, cells)), NARROWEST_PROSE))
