"""CSV and Excel tables as people save them. What is ambiguous is refused, with its line."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from charset_normalizer import from_bytes

from hilum.errors import RefusalError, list_few
from hilum.formats.workbooks import Row, read_sheets

DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
HEADER_WITHIN_LINES = 20
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LARGEST_TABLE_BYTES = 256 << 20
MOST_ROWS = 2_000_000
MOST_CELLS = 20_000_000
ZIP_MAGIC, OLD_EXCEL_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

# Tuples, which the garbage collector stops walking through.
StoredRow = tuple[int, tuple[str, ...]]
HeaderTest = Callable[[list[str]], object]  # given cells as `Table.columns` has them


class OtherTableError(RefusalError):
    """A table that can be read, but lacks the required columns."""


class SeveralTablesError(RefusalError):
    """Several sheets of a workbook have the columns that were asked for."""


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, int]
    rows: list[StoredRow]
    has_header: bool
    titles: Sequence[str] = ()  # the header's cells as they were written

    def texts(self, *names: str) -> list[str]:
        """Return the cells of the first of these columns that exists, or else empty strings."""
        indices = (
            self.columns[name] for name in map(normalise_column, names) if name in self.columns
        )
        if (index := next(indices, None)) is None:
            return [""] * len(self.rows)
        return [_unescape_formula(cells[index].strip()) for _, cells in self.rows]

    def ids(self, column: str) -> list[str]:
        ids = self.texts(column)
        if "" in ids:
            raise self.refusal(ids.index(""), f"{column} is empty. Fill it in or delete the row")
        return ids

    def numbers(self, column: str) -> list[float]:
        index = self.columns[normalise_column(column)]
        texts = [cells[index] for _, cells in self.rows]
        values = [_parse_number(text) for text in texts]
        if not all(map(math.isfinite, values)):
            row = [*map(math.isfinite, values)].index(False)
            raise self.refusal(row, f"{column} is '{texts[row]}', which is not a plain number")
        # Beside 12.5, the value 1,234 may be a thousand times what it seems.
        if "," in (joined := "".join(texts)) and "." in joined:
            row = next(row for row, text in enumerate(texts) if "," in text)
            cause = f"{column} is '{texts[row]}', but other rows have a decimal point"
            raise self.refusal(row, f"{cause}. Use one decimal mark and no thousands separator")
        return values

    def select(self, rows: Iterable[int]) -> "Table":
        return replace(self, rows=[self.rows[row] for row in rows])

    def refusal(self, row: int, cause: str) -> RefusalError:
        return RefusalError(f"{self.name}, line {self.rows[row][0]}: {cause}.")


def read_table(
    name: str,
    data: bytes,
    required: Sequence[str],
    *,
    bare: bool = False,
    is_header: HeaderTest = bool,
) -> Table:
    """Read the rows below the first line that names all `required` columns, in any order or case.

    With `bare`, a file without that line may be a plain list of the one required column.
    `is_header` is a further test that the line must pass.
    """
    wanted = [normalise_column(column) for column in required]
    titles, lines = _parse(name, data, wanted, is_header)
    if titles is None and not bare and next(lines, None):
        raise OtherTableError(f"{name} has no header line with the columns {', '.join(required)}.")
    header = [*map(normalise_column, titles or required)]
    rows, columns = _rows(name, header, lines), _locate_columns(name, header, wanted)
    return Table(name, columns, rows, has_header=bool(titles), titles=titles or required)


def has_header(data: bytes, is_header: HeaderTest) -> bool:
    """Tell whether a file is a table with a line that passes the test."""
    try:
        return _parse("", data, [], is_header)[0] is not None
    except SeveralTablesError:
        return True
    except RefusalError:
        return False


def _parse(
    name: str, data: bytes, wanted: list[str], is_header: HeaderTest
) -> tuple[list[str] | None, Iterator[Row]]:
    if len(data) > LARGEST_TABLE_BYTES:
        raise RefusalError(f"{name} is over the limit of {LARGEST_TABLE_BYTES >> 20} MB. Split it.")
    if data.startswith(OLD_EXCEL_MAGIC):
        raise RefusalError(f"{name} is an old or locked workbook. Save it as .xlsx or 'CSV UTF-8'.")
    parse = _parse_workbook if data.startswith(ZIP_MAGIC) else _parse_text
    return parse(name, data, wanted, is_header)


def _parse_text(
    name: str, data: bytes, wanted: list[str], is_header: HeaderTest
) -> tuple[list[str] | None, Iterator[Row]]:
    """Return the header, if there is one, and the rows below it."""
    data = as_utf8(name, data)
    _refuse_if_too_large(name, max(data.count(b"\r"), data.count(b"\n")) - 1, 0)
    for delimiter in DELIMITERS:
        for number, line in enumerate(islice(_text_lines(data), HEADER_WITHIN_LINES), 1):
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            if header := _as_header(cells, wanted, is_header):
                return header, _lines(name, data, delimiter, after=number)
    return None, _lines(name, data, ",", after=0)


def as_utf8(name: str, data: bytes) -> bytes:
    # The encoding must decode every byte, but only one is weighed as prose: numbers and ids are so
    # unlike it that sound UTF-8 would lose to Windows-1252.
    text = from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if text is None or "\0" in str(text):
        raise RefusalError(
            f"{name} is not UTF-8 or Windows-1252 text, nor UTF-16 with a byte-order mark. "
            "Save it as 'CSV UTF-8'."
        )
    return str(text).encode()


def _parse_workbook(
    name: str, data: bytes, wanted: list[str], is_header: HeaderTest
) -> tuple[list[str] | None, Iterator[Row]]:
    sheets = read_sheets(name, data)
    tables = {
        title: (header, rows[number:])
        for title, rows in sheets.items()
        for number, (_, cells) in reversed([*enumerate(rows[:HEADER_WITHIN_LINES], 1)])
        if (header := _as_header(cells, wanted, is_header))
    }
    if len(candidates := list(tables or sheets)) > 1:
        trouble = "hold such a table" if tables else f"have no header with {', '.join(wanted)}"
        kind = SeveralTablesError if tables else OtherTableError
        raise kind(f"{name}: the sheets {list_few(candidates)} {trouble}. Keep one sheet.")
    if tables:
        header, rows = tables[candidates[0]]
        return header, iter(rows)
    return None, (row for rows in sheets.values() for row in rows)


def _as_header(cells: list[str], wanted: list[str], is_header: HeaderTest) -> list[str] | None:
    header = [*map(normalise_column, cells)]
    return cells if set(wanted) <= set(header) and is_header(header) else None


def _refuse_if_too_large(name: str, rows: int, cells: int) -> None:
    if rows > MOST_ROWS or cells > MOST_CELLS:
        raise RefusalError(
            f"{name} is over the limit of {MOST_ROWS:,} rows or {MOST_CELLS:,} cells. "
            "Remove the rows and columns that are not needed."
        )


def _locate_columns(name: str, header: list[str], wanted: list[str]) -> dict[str, int]:
    if repeated := [column for column in wanted if header.count(column) > 1]:
        raise RefusalError(f"{name} has two columns named {repeated[0]}. Keep one.")
    return {column: index for index, column in enumerate(header)}


def _rows(name: str, header: list[str], lines: Iterable[Row]) -> list[StoredRow]:
    rows = []
    for line, cells in lines:
        if "".join(cells[len(header) :]).strip():
            raise RefusalError(
                f"{name}, line {line}: {len(cells)} values for the columns {', '.join(header)}. "
                "Name every column in a header line, and put values with commas in quotes."
            )
        if cells[0][:1].isdigit() or not _repeats_header(header, cells):
            padding = [""] * (len(header) - len(cells))
            rows.append((line, (*cells, *padding)))
            _refuse_if_too_large(name, len(rows), len(rows) * len(header))
    return rows


def _repeats_header(header: list[str], cells: list[str]) -> bool:
    """Tell whether a row repeats the header, as in files that were concatenated."""
    return normalise_column(cells[0]) == header[0] and [*map(normalise_column, cells)] == header


def _text_lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")


def _lines(name: str, data: bytes, delimiter: str, after: int) -> Iterator[Row]:
    _refuse_if_too_large(name, 0, data.count(delimiter.encode()))
    below = islice(_text_lines(data), after, None)
    reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = after
    try:
        for cells in reader:
            line = after + reader.line_num
            if "".join(cells).strip():
                yield line, cells
    except csv.Error as error:
        raise RefusalError(f"{name}, line {line + 1}: {error}. Check its quotes.") from None


def _parse_number(text: str) -> float:
    try:
        return float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan


def normalise_column(column: str) -> str:
    return re.sub(r"[\W_]", "", column).lower()


def write_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    plain = csv.writer(text, lineterminator="\n")
    quoting = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in chain([header], rows):
        # Some spreadsheets start a new cell or row at these, which `plain` leaves unquoted.
        is_split = any(isinstance(cell, str) and re.search(r"[\r\t;]", cell) for cell in row)
        (quoting if is_split else plain).writerow(map(_escape_formula, row))
    return text.getvalue()


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def _unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and text.startswith(FORMULA_STARTS, 1) else text
