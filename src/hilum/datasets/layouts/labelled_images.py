"""Listing a classification source: a table of images, or else a folder for each class."""

from hilum.datasets.dicom.selection import select_series
from hilum.datasets.discovery import FileMetadata, describe_ignored_files
from hilum.datasets.layouts.folder_names import PARTS, find_patient_folders, match_folder_role
from hilum.datasets.layouts.image_cases import (
    MASK_NAME,
    build_picture_case,
    drop_auxiliary_files,
    find_volume_cases,
    group_by_folder,
    is_diffusion_series,
    read_image_metadata,
)
from hilum.datasets.layouts.image_tables import read_rows
from hilum.datasets.layouts.lesion_slices import is_lesion_list, mark_lesion_slices
from hilum.datasets.layouts.table_choice import find_table
from hilum.datasets.listing import build_manifest
from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.patients import Layout, assign_patients, refuse_similar_names
from hilum.errors import RefusalError, list_few, pluralise
from hilum.formats.patient_columns import refuse_doubtful_columns
from hilum.imaging.io.images import is_image
from hilum.spec.data import Source
from hilum.store import Store

Folders = dict[str, list[str]]  # by scan id

COLUMNS = ("image", "label")
MOST_CLASSES = 100


def index_images(
    source: Store, spec: Source, known: dict[str, FileMetadata]
) -> tuple[Manifest, dict[str, FileMetadata]]:
    """Return the manifest, without folds, and the metadata to pass as `known` next time."""
    files = read_image_metadata(source, known)
    key, table = find_table(source, spec, list(files), COLUMNS)
    listed: dict[str, str] = {}
    if table:
        table.ids("label")
        cases, listed = read_rows(source, key, table, files)
        folders = _strip_class_folders(cases)
    else:
        cases, folders = _find_folder_cases(source, files)
    _refuse_odd_classes(source, cases, fewest=2 if spec.is_first else 1)
    layout = Layout(
        source.uri,
        folders,
        listed,
        are_apart=spec.each_image_is_a_patient,
        folders_are_ids=not table,
        volumes_stand_alone=False,
    )
    assign_patients(cases, layout)
    if table:
        refuse_doubtful_columns(table, list(listed), cases)
    lists = [name for name in files if is_lesion_list(name)]
    notes = [
        f"Labels come from {key or 'the names of the folders'}.",
        *mark_lesion_slices(source, lists, cases),
        describe_ignored_files(cases, files.keys() - {key, *lists}),
    ]
    cases, unselected = select_series(cases, spec.series)
    return build_manifest(source, cases, files, [*notes, *unselected], with_names=True), files


def _strip_class_folders(cases: list[Case]) -> Folders:
    """Return the folders of a table's images, less the outermost if there is one for each class."""
    folders = find_patient_folders(cases)
    pairs = {(case.label, *folders[case.id][:1]) for case in cases if case.files}
    if len(pairs) == len({pair[0] for pair in pairs}) == len({pair[1:] for pair in pairs}):
        return {scan: path[1:] for scan, path in folders.items()}
    return folders


def _find_folder_cases(source: Store, files: dict[str, FileMetadata]) -> tuple[list[Case], Folders]:
    """Read [SPLIT/]CLASS/[PATIENT/[SCAN/]]FILE. Return the cases, and their folders below CLASS."""
    pictures = group_by_folder(key for key in files if is_image(key) and "/" in key)
    volumes = drop_auxiliary_files(
        [c for c in find_volume_cases(source, files) if "/" in c.files[0]]
    )
    firsts = [*(keys[0] for keys in pictures.values()), *(case.files[0] for case in volumes)]
    strays = [key for key in firsts if key.split("/")[0].lower() not in PARTS or key.count("/") < 2]
    has_parts = len(strays) < len(firsts)
    if has_parts and strays:
        raise RefusalError(f"{source.uri_for(strays[0])} is in no SPLIT/CLASS/ folder. Move it.")

    cases, below_class = volumes, {}
    for folder, keys in pictures.items():
        is_patient_folder = folder.count("/") > (1 if has_parts else 0)
        stacks = {folder: keys} if is_patient_folder else {key: [key] for key in keys}
        cases += [build_picture_case(*stack) for stack in stacks.items()]
    for case in cases:
        folders = case.files[0].split("/")[:-1]
        case.part = PARTS[folders.pop(0).lower()] if has_parts else None
        case.label = folders[0]
        below_class[case.id] = [
            folder for folder in folders[1:] if not match_folder_role(folder.lower())
        ]
        masks = [key for key in case.files if MASK_NAME.search(key)]
        if masks and not is_diffusion_series(case):  # a sequence's name may have `seg` in it
            case.refusal = f"{masks[0]} seems to be a mask; pair images and masks in labels.csv"
    return cases, below_class


def _refuse_odd_classes(source: Store, cases: list[Case], fewest: int) -> None:
    classes = sorted({case.label or "" for case in cases})
    if not fewest <= len(classes) <= MOST_CLASSES:
        raise RefusalError(
            f"{source.uri} has images of {pluralise(len(classes), 'class', 'classes')} "
            f"({list_few(classes) or 'none'}), "
            f"and {fewest} to {MOST_CLASSES} are needed. Point data.source or --source at the "
            "folder that holds a folder for each class, or a labels.csv with the columns image "
            "and label."
        )
    refuse_similar_names("classes", classes)
