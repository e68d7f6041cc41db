"""Reading cases from a table with columns for image, label, patient, lesion mask and split."""

import posixpath
from collections import defaultdict
from pathlib import PurePosixPath

from hilum.datasets.discovery import FileMetadata, build_file_case
from hilum.datasets.layouts.folder_names import PARTS
from hilum.datasets.layouts.image_cases import (
    build_picture_case,
    drop_auxiliary_files,
    find_volume_cases,
    group_by_folder,
)
from hilum.datasets.manifest import Case
from hilum.datasets.patients import assign_unlabelled_patients
from hilum.formats.further_columns import read_further_cells
from hilum.formats.patient_columns import read_patient_cells
from hilum.formats.tables import (
    Table,
)
from hilum.imaging.io.files import scan_suffix
from hilum.imaging.io.images import is_image
from hilum.store import Store

MASK_COLUMNS = ("mask", "mask_path", "mask_file")
SPLIT_COLUMNS = ("split", "set")


def read_table_cases(
    source: Store, key: str, table: Table, files: dict[str, FileMetadata]
) -> list[Case]:
    """Return a case for each row, for scans that are neither trained on nor scored."""
    cases, listed = read_rows(source, key, table, files)
    assign_unlabelled_patients(cases, listed)
    return cases


def read_rows(
    source: Store,
    key: str,
    table: Table,
    files: dict[str, FileMetadata],
    *,
    with_masks: bool = True,
) -> tuple[list[Case], dict[str, str]]:
    """Return a case for each row, and the patient cells by id.

    Paths start at the table's folder, and only `files` can be named.
    """
    columns = [
        table.texts("label"),
        read_patient_cells(table),
        table.texts(*MASK_COLUMNS),
        table.texts(*SPLIT_COLUMNS),
    ]
    rows = list(zip(table.ids("image"), *columns, strict=True))
    paths = {
        text: resolve_path(source, key, text) for row in rows for text in (row[0], row[3]) if text
    }
    masks = {paths[row[3]] for row in rows if row[3]}
    by_path = _cases_by_path(
        source, {k: metadata for k, metadata in files.items() if k not in masks}
    )

    cases: dict[str, Case] = {}
    listed: dict[str, str] = {}
    further = read_further_cells(table, ["image", "label", *MASK_COLUMNS, *SPLIT_COLUMNS])
    for row, (image, label, patient, mask, split) in enumerate(rows):
        matches = drop_auxiliary_files(by_path.get(paths[image], []))
        if len(matches) > 1:
            raise table.refusal(row, f"{image} holds {len(matches)} scans. Name a file of one")
        missing = Case(
            id=paths[image],
            patient=patient or paths[image],
            refusal="the table names it, but it is missing from the source",
        )
        case = matches[0].model_copy(deep=True) if matches else missing
        if case.id in cases:
            raise table.refusal(row, f"{image} is in an earlier row too. Keep one")
        if split and split.lower() not in PARTS:
            raise table.refusal(row, f"split is '{split}'. Write train, validation or test")
        case.label, case.part = label or None, PARTS.get(split.lower())
        case.cells = further[row]
        if mask and with_masks:
            mask_refusal = _add_mask(source, case, paths[mask], files)
            case.refusal = case.refusal or mask_refusal
        cases[case.id], listed[case.id] = case, patient
    return list(cases.values()), listed


def _add_mask(source: Store, case: Case, key: str, files: dict[str, FileMetadata]) -> str | None:
    """Add a mask to the case, and return the reason to refuse it, if there is one."""
    if key not in files:
        return f"its mask {key} is missing from the source"
    if not (is_image(key) or scan_suffix(key)):
        return f"its mask {key} is not a picture or volume; convert it to PNG or NIfTI"
    mask = build_picture_case(key, [key]) if is_image(key) else build_file_case(source, key, files)
    case.mask = key
    case.files += mask.files
    return mask.refusal


def resolve_path(source: Store, table_key: str, text: str) -> str:
    root, text = f"{posixpath.normpath(source.uri)}/", posixpath.normpath(text.replace("\\", "/"))
    if text.startswith(root):
        return text.removeprefix(root)
    return posixpath.normpath(PurePosixPath(table_key).parent / text)


def _cases_by_path(source: Store, files: dict[str, FileMetadata]) -> dict[str, list[Case]]:
    """Index the cases by every path that a row may give: any of their files, or their folder."""
    named = defaultdict(list)
    for case in find_volume_cases(source, files):
        for path in (*case.files, *group_by_folder(case.files)):
            named[path].append(case)
    for folder, keys in group_by_folder(filter(is_image, files)).items():
        named[folder] = named[folder] or [build_picture_case(folder, keys)]
        named |= {key: [build_picture_case(key, [key])] for key in keys}
    return named
