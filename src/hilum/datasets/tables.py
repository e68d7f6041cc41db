"""CSV tables as people save them. What is ambiguous is refused, with its line."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from hilum.errors import RefusalError

DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 20
FORMULA_STARTS = ("=", "+", "-", "@")

Row = tuple[int, list[str]]  # a line number and the cells


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, int]
    rows: list[Row]
    has_header: bool

    def texts(self, column: str) -> list[str]:
        """Empty where the table has no such column."""
        if (index := self.columns.get(_plain(column))) is None:
            return [""] * len(self.rows)
        return [_unguarded(cells[index].strip()) for _, cells in self.rows]

    def ids(self, column: str) -> list[str]:
        ids = self.texts(column)
        if "" in ids:
            raise self.refusal(ids.index(""), f"{column} is empty. Fill it in or delete the row")
        return ids

    def numbers(self, column: str) -> list[float]:
        index = self.columns[_plain(column)]
        texts = [cells[index] for _, cells in self.rows]
        values = [_number(text) for text in texts]
        if not all(map(math.isfinite, values)):
            row = [*map(math.isfinite, values)].index(False)
            raise self.refusal(row, f"{column} is '{texts[row]}', which is not a plain number")
        # Beside 12.5, the value 1,234 may be a thousand times what it seems.
        if "," in (joined := "".join(texts)) and "." in joined:
            row = next(row for row, text in enumerate(texts) if "," in text)
            cause = f"{column} is '{texts[row]}', but other rows have a decimal point"
            raise self.refusal(row, f"{cause}. Use one decimal mark and no thousands mark")
        return values

    def refusal(self, row: int, cause: str) -> RefusalError:
        return RefusalError(f"{self.name}, line {self.rows[row][0]}: {cause}.")


def read_table(name: str, data: bytes, required: Sequence[str], *, bare: bool = False) -> Table:
    """The rows below the first line that names all `required` columns, in any order or case.

    With `bare`, a file without that line may be a plain list of the one required column.
    """
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RefusalError(f"{name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    wanted = [_plain(column) for column in required]

    for delimiter in DELIMITERS:
        for number, line in enumerate(text.splitlines()[:HEADER_WITHIN_LINES], 1):
            header = [
                _plain(cell) for cell in next(csv.reader([line[:10_000]], delimiter=delimiter))
            ]
            if set(wanted) <= set(header):
                rows = _rows(name, header, _lines(name, text, delimiter, after=number))
                return Table(name, _columns(name, header, wanted), rows, has_header=True)
    if bare or not text.strip():
        rows = _rows(name, wanted, _lines(name, text, ",", after=0))
        return Table(name, _columns(name, wanted, wanted), rows, has_header=False)
    raise RefusalError(f"{name} has no header line with the columns {', '.join(required)}.")


def _columns(name: str, header: list[str], wanted: list[str]) -> dict[str, int]:
    if repeated := [column for column in wanted if header.count(column) > 1]:
        raise RefusalError(f"{name} has two columns named {repeated[0]}. Keep one.")
    return {column: index for index, column in enumerate(header)}


def _rows(name: str, header: list[str], lines: Iterable[Row]) -> list[Row]:
    rows = []
    for line, cells in lines:
        if "".join(cells[len(header) :]).strip():
            raise RefusalError(
                f"{name}, line {line}: {len(cells)} values for the columns {', '.join(header)}. "
                "Name every column in a header line, and put values with commas in quotes."
            )
        is_repeated_header = _plain(cells[0]) == header[0] and [*map(_plain, cells)] == header
        if not is_repeated_header:  # as in files that were joined
            rows.append((line, cells + [""] * (len(header) - len(cells))))
    return rows


def _lines(name: str, text: str, delimiter: str, after: int) -> Iterator[Row]:
    below = text.splitlines(keepends=True)[after:]
    reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = after
    try:
        for cells in reader:
            line = after + reader.line_num
            if "".join(cells).strip():
                yield line, cells
    except csv.Error as error:
        raise RefusalError(f"{name}, line {line + 1}: {error}. Check its quotes.") from None


def _number(text: str) -> float:
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


@lru_cache
def _plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column).lower()


def write_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *([*map(_guarded, r)] for r in rows)])
    return text.getvalue()


def _guarded(cell: object) -> object:
    """A spreadsheet would run such text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def _unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and text.startswith(FORMULA_STARTS, 1) else text
