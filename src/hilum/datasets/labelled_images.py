"""Listing a classification source: a table of images, or else a folder for each class."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from hilum.datasets.discovery import FileFacts, other_files
from hilum.datasets.folder_names import PARTS
from hilum.datasets.image_cases import (
    MASK_NAME,
    by_folder,
    picture_case,
    survey_images,
    volume_cases,
    without_side_files,
)
from hilum.datasets.image_tables import table_cases
from hilum.datasets.listing import manifest_of
from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.patients import name_patients, refuse_alike
from hilum.datasets.tables import (
    LARGEST_TABLE_BYTES,
    TABLE_SUFFIXES,
    OtherTableError,
    Table,
    read_table,
)
from hilum.errors import RefusalError, some
from hilum.imaging.images import is_image
from hilum.spec.data import Source
from hilum.store import Store

COLUMNS = ("image", "label")
MOST_CLASSES = 100


def index_images(
    source: Store, spec: Source, known: dict[str, FileFacts]
) -> tuple[Manifest, dict[str, FileFacts]]:
    """The manifest, without folds, and the facts to pass as `known` next time."""
    files = survey_images(source, known)
    key, table = find_table(source, spec, list(files), COLUMNS)
    folders: dict[str, str] = {}
    if table:
        table.ids("label")
        cases = table_cases(source, key, table, files)
    else:
        cases, folders = _folder_cases(source, files)
    _refuse_odd_classes(source, cases, fewest=2 if spec.is_first else 1)
    name_patients(source, cases, folders, may_be_apart=spec.each_image_is_a_patient)
    refuse_alike("patients", {case.patient for case in cases if case.patient != case.id})
    notes = [
        f"Labels come from {key or 'the names of the folders'}.",
        other_files(cases, files.keys() - {key}),
    ]
    return manifest_of(source, cases, files, notes, with_names=True), files


def find_table(
    source: Store, spec: Source, keys: list[str], columns: Sequence[str]
) -> tuple[str, Table | None]:
    def read(key: str) -> Table:
        return read_table(source.uri_of(key), source.read(key, LARGEST_TABLE_BYTES + 1), columns)

    if spec.table:
        if (key := str(PurePosixPath(spec.table))) not in keys:
            raise RefusalError(f"data.table: {source.uri} has no file {spec.table}.")
        return key, read(key)
    tables = {}
    at_top = (key for key in keys if "/" not in key and not key.startswith("~$"))  # Excel's locks
    for key in (key for key in at_top if key.lower().endswith(TABLE_SUFFIXES)):
        if PurePosixPath(key).stem.lower() == "labels":
            tables[key] = read(key)
        else:
            with suppress(OtherTableError):  # CC-CCII comes with tables of other things
                tables[key] = read(key)
    if len(tables) > 1:
        raise RefusalError(f"{source.uri} has the tables {some([*tables])}. Set data.table to one.")
    return next(iter(tables.items()), ("", None))


def _folder_cases(source: Store, files: dict[str, FileFacts]) -> tuple[list[Case], dict[str, str]]:
    """[SPLIT/]CLASS/[PATIENT/[SCAN/]]FILE. With each case's patient folder, by id."""
    pictures = by_folder(key for key in files if is_image(key) and "/" in key)
    volumes = without_side_files([c for c in volume_cases(source, files) if "/" in c.files[0]])
    firsts = [*(keys[0] for keys in pictures.values()), *(case.files[0] for case in volumes)]
    strays = [key for key in firsts if key.split("/")[0].lower() not in PARTS or key.count("/") < 2]
    has_parts = len(strays) < len(firsts)
    if has_parts and strays:
        raise RefusalError(f"{source.uri_of(strays[0])} is in no SPLIT/CLASS/ folder. Move it.")

    cases, patient_folders = volumes, {}
    for folder, keys in pictures.items():
        is_one_patients = folder.count("/") > has_parts
        stacks = {folder: keys} if is_one_patients else {key: [key] for key in keys}
        cases += [picture_case(*stack) for stack in stacks.items()]
    for case in cases:
        folders = case.files[0].split("/")[:-1]
        case.part = PARTS[folders.pop(0).lower()] if has_parts else None
        case.label = folders[0]
        patient_folders[case.id] = folders[1] if len(folders) > 1 else ""
        if not case.study:  # DICOM names its own patient
            case.patient = patient_folders[case.id]
        if masks := [key for key in case.files if MASK_NAME.search(key)]:
            case.refusal = f"{masks[0]} seems to be a mask; pair images and masks in labels.csv"
    return cases, patient_folders


def _refuse_odd_classes(source: Store, cases: list[Case], fewest: int) -> None:
    classes = sorted({case.label or "" for case in cases})
    if not fewest <= len(classes) <= MOST_CLASSES:
        raise RefusalError(
            f"{source.uri} has images of {len(classes)} classes ({some(classes) or 'none'}), and "
            f"{fewest} to {MOST_CLASSES} are needed. Point data.source or --source at the folder "
            "that holds a folder for each class, or a labels.csv with the columns image and label."
        )
    refuse_alike("classes", classes)
