"""Reading the columns of a scan table that Hilum has no use for but to group scans by them."""

import re
import unicodedata
from collections.abc import Collection

from hilum.formats.patient_columns import PATIENT_HEADERS
from hilum.formats.tables import Table, normalise_column

LONGEST_TITLE = 60
BLANK = re.compile(r"[-–—.?/ ]*|#?n/?a|n\.a\.|nan|null|unknown|missing", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?\d{1,15}([.,]\d+)?([eE][-+]?\d\d?)?")
# A space or apostrophe before three digits, or a mark that another kind of mark follows.
THOUSANDS = re.compile(r"(?<=\d)(?:[ '\u2019](?=\d{3})|,(?=\d{3}[\d,]*\.\d)|\.(?=\d{3}[\d.]*,\d))")
MAY_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def read_further_cells(
    table: Table, used: Collection[str] = ("seriesuid",)
) -> list[dict[str, str]]:
    """Return each row's cells by their column's title, without blanks and the patient columns."""
    rows: list[dict[str, str]] = [{} for _ in table.rows]
    skipped = {"", *map(normalise_column, used)}
    for column, index in table.columns.items():
        if column in skipped or any(header.fullmatch(column) for header in PATIENT_HEADERS):
            continue
        title = _tidy(table.titles[index])[:LONGEST_TITLE]
        for row, cell in zip(rows, map(_tidy, table.texts(column)), strict=True):
            if not BLANK.fullmatch(cell):
                row[title] = cell
    return rows


def parse_number(cell: str) -> float | None:
    text = THOUSANDS.sub("", unicodedata.normalize("NFKC", cell))
    return float(text.replace(",", ".")) if NUMBER.fullmatch(text) else None


def has_unclear_marks(cells: Collection[str]) -> bool:
    """Tell whether the column's 1,250, or its 1.250 beside 950, may be over a thousand."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    if not marked or not all(map(MAY_BE_THOUSANDS.fullmatch, marked)):
        return False
    return "," in marked[0] or any(len(cell) == 3 and cell.isdecimal() for cell in cells)


def _tidy(text: str) -> str:
    """Write text on one line, with single spaces and one code for each accented letter."""
    words = unicodedata.normalize("NFC", text).replace("\N{MINUS SIGN}", "-").split()
    return "".join(filter(str.isprintable, " ".join(words)))
