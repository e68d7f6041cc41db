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


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, int]
    rows: list[tuple[int, list[str]]]  # each with its line number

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
        lines = _lines(name, text, delimiter)
        for line, cells in lines:
            header = [_plain(cell) for cell in cells]
            if set(wanted) <= set(header):
                return _table(name, header, wanted, lines)
            if line >= HEADER_WITHIN_LINES:
                break
    if bare or not text.strip():
        return _table(name, wanted, wanted, _lines(name, text, ","))
    raise RefusalError(f"{name} has no header line with the columns {', '.join(required)}.")


def _table(
    name: str, header: list[str], wanted: list[str], lines: Iterable[tuple[int, list[str]]]
) -> Table:
    if repeated := [column for column in wanted if header.count(column) > 1]:
        raise RefusalError(f"{name} has two columns named {repeated[0]}. Keep one.")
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
    return Table(name, {column: index for index, column in enumerate(header)}, rows)


def _lines(name: str, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield reader.line_num, cells
    except csv.Error as error:
        raise RefusalError(f"{name}, line {reader.line_num}: {error}. Check its quotes.") from None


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
