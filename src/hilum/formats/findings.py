"""Tables of nodules, excluded findings, marks and scans, with LUNA16's column names."""

import re
from collections.abc import Collection, Mapping, Sequence, Set

import numpy as np

from hilum.errors import RefusalError
from hilum.formats.patient_columns import read_patient_cells
from hilum.formats.tables import Table, read_table, write_table
from hilum.formats.verdicts import has_scores, read_roles
from hilum.imaging.geometry import Floats, Marks, Spheres

POINT_COLUMNS = ["seriesuid", "coordX", "coordY", "coordZ"]
MARK_COLUMNS = [*POINT_COLUMNS, "probability", "diameter_mm"]
UNMEASURED_DIAMETER_MM = 10.0
MOST_FINDINGS_PER_SCAN = 10_000
ROUNDED_ID = re.compile(r"\d([.,]\d+)?[Ee]\+\d+")
FOOTER = re.compile(r"((grand )?total|sum|mean|average)?\W*", re.IGNORECASE)
FILE_ENDING = re.compile(r"\.(nii\.gz|nii|mhd|mha|raw|nrrd|nhdr)$")


def read_nodules(name: str, data: bytes) -> dict[str, Spheres]:
    table = read_table(name, data, [*POINT_COLUMNS, "diameter_mm"])
    roles = read_roles(table, is_detectors=is_hilums_output(table))
    if table.rows and not any(roles):
        raise RefusalError(
            f"{name} holds Hilum's own marks, which are no labels. Add a column headed verdict, "
            "and fill in accepted or rejected."
        )
    table = table.select(row for row, role in enumerate(roles) if role == "nodule")
    diameters_mm = table.numbers("diameter_mm")
    for row, diameter_mm in enumerate(diameters_mm):
        if diameter_mm <= 0:
            remedy = "Findings without a size belong in the table of excluded findings"
            raise table.refusal(row, f"a nodule cannot measure {diameter_mm:g} mm. {remedy}")
    by_scan = _findings_by_scan(table, diameters_mm)
    if twice := [s for s, rows in by_scan.items() if len(np.unique(rows, axis=0)) < len(rows)]:
        raise RefusalError(f"{name} has one nodule of {twice[0]} on two rows. Keep one.")
    return {scan: Spheres.from_rows(rows) for scan, rows in by_scan.items()}


def is_hilums_output(table: Table) -> bool:
    """Tell whether a table has the columns of detections.csv, in their order, and its scores."""
    return "coordz probability diametermm" in " ".join(table.columns) and has_scores(table)


def write_findings(findings: Mapping[str, Sequence[Sequence[float]]]) -> str:
    """Write rows of x, y, z and diameter as LUNA16's table of nodules."""
    rows = ([scan, *row] for scan, own in findings.items() for row in own)
    return write_table([*POINT_COLUMNS, "diameter_mm"], rows)


def read_excluded(name: str, data: bytes) -> dict[str, Spheres]:
    table = read_table(name, data, [*POINT_COLUMNS, "diameter_mm"])
    diameters_mm = [UNMEASURED_DIAMETER_MM if d < 0 else d for d in table.numbers("diameter_mm")]
    by_scan = _findings_by_scan(table, diameters_mm)
    return {scan: Spheres.from_rows(rows) for scan, rows in by_scan.items()}


def read_marks(name: str, data: bytes, *, with_sizes: bool = False) -> dict[str, Marks]:
    """Read each scan's marks. Sizes are optional: scoring needs none, and most tools omit them."""
    table = read_table(name, data, [*POINT_COLUMNS, "probability"])
    diameters_mm = table.numbers("diameter_mm") if with_sizes else [0.0] * len(table.rows)
    by_scan = _by_scan(table, diameters_mm, table.numbers("probability"))
    return {scan: Marks.from_rows(rows) for scan, rows in by_scan.items()}


def write_marks(marks: Mapping[str, Marks]) -> str:
    rows = (format_mark(scan, row) for scan, own in marks.items() for row in own.rows().tolist())
    return write_table(MARK_COLUMNS, rows)


def format_mark(scan: str, mark: Sequence[float]) -> list[object]:
    """Return the cells of a mark, given its x, y, z, diameter and probability."""
    x, y, z, diameter_mm, probability = mark
    # Probabilities keep every digit: rounding makes ties, and ties change the FROC curve.
    return [scan, round(x, 3), round(y, 3), round(z, 3), probability, round(diameter_mm, 3)]


def read_scan_list(name: str, data: bytes) -> dict[str, str]:
    """Return each listed scan's patient, or an empty string where the list names none."""
    table = read_table(name, data, ["seriesuid"], bare=True)
    scans = _scan_ids(table)
    if not scans:
        raise RefusalError(f"{name} lists no scan.")
    if not table.has_header:
        # A title or a header of another name would count as a scan without false positives.
        shapes = [(bool(re.search(r"\d", scan)), " " in scan) for scan in scans]
        for row, shape in enumerate(shapes):
            if shape != shapes[-1]:
                remedy = "Remove the line, or start the list with the header seriesuid"
                raise table.refusal(row, f"'{scans[row]}' does not look like the last id. {remedy}")

    patients: dict[str, str] = {}
    for row, (scan, patient) in enumerate(zip(scans, read_patient_cells(table), strict=True)):
        if patients.setdefault(scan, patient) != patient:
            raise table.refusal(row, f"{scan} is listed again, with another patient. Keep one row")
    return patients


def read_annotated_patients(name: str, data: bytes) -> dict[str, str]:
    """Return the patient of each scan in a table of nodules, if it has a patient column."""
    table = read_table(name, data, POINT_COLUMNS)
    scans = _scan_ids(table)
    patients = {
        scan: cell for scan, cell in zip(scans, read_patient_cells(table), strict=True) if cell
    }
    if not patients:
        return {}
    return dict.fromkeys(scans, "") | patients


def refuse_misspelt_ids(name: str, data: bytes, ids: Set[str], scans: Collection[str]) -> None:
    """Refuse ids that differ from a scan's only in spelling, as the scan would lose its rows."""
    by_normalised_id = {_normalise_id(scan): scan for scan in scans}
    if misspelt := {i for i in ids if i not in scans and _normalise_id(i) in by_normalised_id}:
        table = read_table(name, data, ["seriesuid"], bare=True)
        row, wrong = next((n, i) for n, i in enumerate(table.ids("seriesuid")) if i in misspelt)
        right = by_normalised_id[_normalise_id(wrong)]
        raise table.refusal(
            row,
            f"no scan has the id {wrong}, but one has {right}. Write it exactly so; "
            "a spreadsheet keeps leading zeros only in a column of text",
        )


def _scan_ids(table: Table) -> list[str]:
    scans = table.ids("seriesuid")
    for scan in dict.fromkeys(scans):
        if ROUNDED_ID.fullmatch(scan):
            cause = f"a spreadsheet has rounded the id to {scan}. Type it again, as text"
            raise table.refusal(scans.index(scan), cause)
        if FOOTER.fullmatch(scan):
            raise table.refusal(scans.index(scan), f"'{scan}' is not a scan id. Delete the row")
    return scans


def _normalise_id(scan: str) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", FILE_ENDING.sub("", scan.lower())).lstrip("0")


def _findings_by_scan(table: Table, diameters_mm: list[float]) -> dict[str, Floats]:
    by_scan = _by_scan(table, diameters_mm)
    if crowded := [scan for scan, rows in by_scan.items() if len(rows) > MOST_FINDINGS_PER_SCAN]:
        raise RefusalError(
            f"{table.name} is over the limit of {MOST_FINDINGS_PER_SCAN:,} rows for one scan, "
            f"{crowded[0]}. Give one row for each finding."
        )
    return by_scan


def _by_scan(table: Table, *further_columns: list[float]) -> dict[str, Floats]:
    values = np.column_stack([*map(table.numbers, POINT_COLUMNS[1:]), *further_columns])
    rows: dict[str, list[int]] = {}
    for row, scan in enumerate(_scan_ids(table)):
        rows.setdefault(scan, []).append(row)
    return {scan: values[chosen] for scan, chosen in rows.items()}
