"""Sorting scans into groups by their headers, and by the further columns of the user's table.

A column may hold anything, and groups are stored. So a cell is stored only if several patients
share it, and a number only as its band.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Set
from contextlib import suppress
from functools import cache

from hilum.datasets.bands import (
    AGE_EDGES,
    KERNEL,
    MANUFACTURER,
    NOT_GIVEN,
    RARE,
    THICKNESS,
    band_number,
    band_thickness,
    choose_edges,
)
from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.redaction import Redactor
from hilum.errors import RefusalError, list_few
from hilum.formats.further_columns import has_unclear_marks, parse_number, read_further_cells
from hilum.formats.patient_columns import DOUBTFUL_HEADER
from hilum.formats.source_tables import SCAN_LISTS, SourceTables
from hilum.formats.tables import normalise_column, read_table
from hilum.spec.data import Source
from hilum.store import Store, open_store

MOST_COLUMNS = 30
MOST_GROUPS = 50  # of one column
MOST_NUMBERED_GROUPS = 10  # more numbers than these are measurements, not codes
LONGEST_NAME = 80
SEVERAL = "several"

# The fewest patients that must share a value, and the share of patients that must have such values.
SHARING_IF_FAMILIAR, SHARING_OTHERWISE = (2, 0.5), (5, 0.8)
FAMILIAR = re.compile(
    r"(study|scan|imaging|patient|ct|convolution)?(site|cent(er|re)|hospital|institution|clinic|sex"
    r"|gender|manufacturer|vendor|scanner|model|kernel|protocol|contrast|cohort|dataset|source)"
    r"(name|id|code|no|number)?|age(band|group|range)"
)
PERSONAL_WORD = re.compile(
    r"\w*(name|naam|navn|namn)[ns]?|(pr[eé])?nom|(cog)?nome|nombres?|apellidos?|initials"
    r"|\w*birth\w*|born|dob|yob|geb(urt\w*)?|naissance|nacimiento|\w*ad+res+e?|street|zip(code)?"
    r"|post(al)?(code)?|plz|\w*phone|e?mail|ssn|insurance|comments?|notes?|remarks?"
)
NUMBERING = re.compile(r"(?:.* )?(?:u?id|no|num|code|key|row|\w*(?:nr|number|nummer))|index")
AGE = re.compile(  # in years, and so not "age at scan (months)"
    r"(patient'?s?)?([aâ]ge|alter|edad|leeftijd)"
    r"(at(?!\w*(day|week|month))\w+|in|y|yrs?|years?|inyears)?"
)
AGE_CELL = re.compile(
    r"[>≥]?=? ?(\d+(?:[.,]\d+)?) ?(?:\+|y\w*|j\w*|a\w*|([mwd])\w*)?", re.IGNORECASE
)
PER_YEAR = {"m": 12, "w": 52, "d": 365}
MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|ju[ln]|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
DATE = re.compile(
    rf"\b\d{{1,4}}([-./ ])(\d\d?|{MONTH})\1\d{{2,4}}(\b|T)|\b(19|20)\d\d[01]\d[0-3]\d"
    rf"|{MONTH} \d\d?, \d{{4}}",
    re.IGNORECASE,
)
SEXES = {"m": "male", "male": "male", "f": "female", "female": "female"}

Cells = dict[str, str]  # by scan id


def attach_scan_list(source: Store, spec: Source, keys: Collection[str], listed: Manifest) -> None:
    """Give the cases their cells in the source's list of scans, if it has one."""
    tables = SourceTables(source, keys, listed.cases)
    with suppress(RefusalError):  # a task that depends on the list has refused it already
        for key in tables.find("scanList", spec.scan_list, SCAN_LISTS):
            table = read_table(*tables.content(key), ["seriesuid"])
            rows = zip(table.ids("seriesuid"), read_further_cells(table), strict=True)
            for case, cells in ((listed.cases[s], row) for s, row in rows if s in listed.cases):
                for title, cell in cells.items():
                    if case.cells.setdefault(title, cell).casefold() != cell.casefold():
                        case.cells[title] = SEVERAL


def assign_groups(manifest: Manifest) -> list[str]:
    """Fill in each case's `groups`, and return notes on the columns that are left out."""
    cases = manifest.cases
    traits = {scan: case.traits for scan, case in cases.items() if case.traits}
    groups = {
        MANUFACTURER: _unify_spelling({s: own.manufacturer for s, own in traits.items()}),
        KERNEL: _unify_spelling({s: own.kernel for s, own in traits.items()}),
        THICKNESS: {s: band_thickness(t.thickness_mm) for s, t in traits.items() if t.thickness_mm},
    }
    titles = {normalise_column(title): title for title in groups}
    columns: dict[str, Cells] = defaultdict(dict)
    for scan, case in cases.items():
        for title, cell in case.cells.items():
            columns[titles.setdefault(normalise_column(title), title)][scan] = cell

    private, unclear, surplus = [], [], []
    for title, cells in columns.items():
        if len(groups) >= MOST_COLUMNS:
            surplus.append(title)
        elif has_unclear_marks(cells.values()):
            unclear.append(title)
        elif own := _group_column(manifest, title, cells):
            groups[title] = dict.fromkeys(cases, NOT_GIVEN) | own
        else:
            private.append(title)
    for scan, case in cases.items():
        case.groups = {title: own[scan] for title, own in groups.items() if own.get(scan)}
    causes = {
        "as they may identify a patient or few patients share their values": private,
        "as a number such as 1,250 may have a decimal mark or a thousands separator": unclear,
        f"as the limit is {MOST_COLUMNS}": surplus,
    }
    return [
        f"These columns are left out of the report, {cause}: {list_few(left_out, 20)}."
        for cause, left_out in causes.items()
        if left_out
    ]


def _group_column(manifest: Manifest, title: str, cells: Cells) -> Cells | None:
    """Return each scan's group, or None if the column must not be stored."""
    header = normalise_column(title)
    is_familiar = bool(FAMILIAR.fullmatch(header))
    if (not is_familiar and _is_personal(title)) or _are_most(DATE, cells.values()):
        return None
    if AGE.fullmatch(header) and (ages := _band_ages(cells)):
        return ages
    if header.endswith(("sex", "gender")):
        cells = {scan: SEXES.get(cell.casefold(), cell) for scan, cell in cells.items()}
    numbers = {scan: n for scan, cell in cells.items() if (n := parse_number(cell)) is not None}
    is_numeric = len(numbers) > 0.8 * len(cells)
    is_code = is_familiar or bool(NUMBERING.fullmatch(" ".join(_split_words(title))))
    if is_code or not is_numeric or len({*numbers.values()}) <= MOST_NUMBERED_GROUPS:
        named = _unify_spelling(cells | {scan: f"{n:.15g}" for scan, n in numbers.items()})
        sharing = SHARING_IF_FAMILIAR if is_familiar else SHARING_OTHERWISE
        if shared := _keep_shared(manifest, named, *sharing):
            return shared
    patients = len({manifest.cases[scan].patient for scan in numbers})
    if is_code or not is_numeric or _are_serial({*numbers.values()}, patients):
        return None
    edges = choose_edges([*numbers.values()])
    return {scan: band_number(number, edges) for scan, number in numbers.items()}


def _split_words(title: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", title).casefold())


def _is_personal(title: str) -> bool:
    is_doubtful = DOUBTFUL_HEADER.fullmatch(normalise_column(title))
    return bool(is_doubtful or any(map(PERSONAL_WORD.fullmatch, _split_words(title))))


def _are_most(pattern: re.Pattern[str], cells: Collection[str]) -> bool:
    return sum(1 for cell in cells if pattern.search(cell)) > len(cells) / 2


def _are_serial(numbers: Set[float], patients: int) -> bool:
    """Tell record numbers, row numbers and a spreadsheet's dates from measurements."""
    is_count = max(numbers) - min(numbers) + 1 == len(numbers) >= patients
    return all(map(float.is_integer, numbers)) and (is_count or max(numbers) >= 10_000)


def _band_ages(cells: Cells) -> Cells | None:
    """Band ages such as 63, 063Y and 90+, or return None if most cells are something else."""
    years = {
        scan: float(match[1].replace(",", ".")) / PER_YEAR.get((match[2] or "").lower(), 1)
        for scan, cell in cells.items()
        if (match := AGE_CELL.fullmatch(cell))
    }
    bands = {scan: band_number(age, AGE_EDGES) for scan, age in years.items() if age < 125}
    return bands if len(bands) > 0.8 * len(cells) else None


def _unify_spelling(cells: Cells) -> Cells:
    """Give cells that differ only in case the commonest spelling."""
    counts = Counter(cells.values())
    spellings = {cell.casefold(): cell for cell in sorted(counts, key=lambda c: (counts[c], c))}
    return {scan: spellings[cell.casefold()] for scan, cell in cells.items()}


def _keep_shared(manifest: Manifest, cells: Cells, fewest: int, share: float) -> Cells | None:
    """Pool the values of fewer than `fewest` patients, or return None if too many are such."""
    holders: dict[str, dict[str, Case]] = defaultdict(dict)
    for scan, cell in cells.items():
        holders[cell].setdefault(manifest.cases[scan].patient, manifest.cases[scan])
    shared = {
        cell: patients
        for cell, patients in holders.items()
        if len(patients) >= fewest and len(cell) <= LONGEST_NAME and not DATE.search(cell)
    }
    is_common = sum(map(len, shared.values())) >= share * sum(map(len, holders.values()))
    if not is_common or len(shared) > MOST_GROUPS or _holds_names(manifest, shared):
        return None
    return {scan: cell if cell in shared else RARE for scan, cell in cells.items()}


def _holds_names(manifest: Manifest, holders: Mapping[str, Mapping[str, Case]]) -> bool:
    """Tell whether any value is a part of its patients' names, as their DICOM headers give them."""
    open_source = cache(open_store)

    def is_named(case: Case, cell: str) -> bool:
        source = open_source(manifest.get_source_uri(case))
        return bool(Redactor.for_source(source, case.files[:1]).private_words(cell))

    samples = {cell: [c for c in own.values() if c.study][:3] for cell, own in holders.items()}
    return any(
        "^" in cell or (cases and all(is_named(case, cell) for case in cases))
        for cell, cases in samples.items()
    )
