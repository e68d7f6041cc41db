"""Listing a source for a prediction run: with its labels if it has any, or as plain scans."""

from collections.abc import Collection

from hilum.datasets.dicom.selection import select_series
from hilum.datasets.discovery import (
    FOREIGN_FOLDERS,
    describe_ignored_files,
    find_scans,
    list_visible_entries,
    read_metadata,
)
from hilum.datasets.labels.label_files import list_possible_labels
from hilum.datasets.layouts.annotated_scans import select_subsets
from hilum.datasets.layouts.folder_names import LUNA16_MASKS, PARTS, is_mask, split_folders
from hilum.datasets.layouts.image_cases import (
    build_picture_case,
    drop_auxiliary_files,
    find_volume_cases,
    read_image_metadata,
)
from hilum.datasets.layouts.image_tables import MASK_COLUMNS, read_table_cases
from hilum.datasets.layouts.labelled_images import index_images
from hilum.datasets.layouts.table_choice import find_table
from hilum.datasets.listing import Listing, SourceMetadata, build_manifest
from hilum.datasets.manifest import Case
from hilum.datasets.patients import assign_unlabelled_patients
from hilum.errors import NoScansError, pluralise
from hilum.formats.annotations.masks import find_predictions
from hilum.imaging.io.files import scan_suffix
from hilum.imaging.io.images import is_image
from hilum.spec.data import Source
from hilum.store import Store


def has_classes(source: Store, spec: Source, classes: Collection[str]) -> bool:
    """Tell whether a source has class labels. Folders not named after `classes` are patients'."""
    keys = [entry.key for entry in list_visible_entries(source)]
    if table := find_table(source, spec, keys, ["image"])[1]:
        return any(table.texts("label"))
    paths = [split_folders(key) for key in keys]
    folders = {next((name for name in path if name.lower() not in PARTS), "") for path in paths}
    return len(folders - {""}) > 1 and not folders.isdisjoint(classes)


def has_masks(source: Store, spec: Source) -> bool:
    keys = [entry.key for entry in list_visible_entries(source, FOREIGN_FOLDERS - {LUNA16_MASKS})]
    table = find_table(source, spec, keys, ["image"])[1]
    masks = [key for key in keys if is_mask(key) and (is_image(key) or scan_suffix(key))]
    has_mask_files = len(masks) > len(find_predictions(source, masks))
    has_mask_column = bool(table and any(table.texts(*MASK_COLUMNS)))
    return has_mask_files or has_mask_column or bool(spec.label_formats)


def list_unlabelled_scans(source: Store, spec: Source, known: SourceMetadata) -> Listing:
    files = read_metadata(source, list_visible_entries(source), known)
    cases = find_scans(source, files)
    _require_cases(source, cases)
    assign_unlabelled_patients(cases, {})
    others = describe_ignored_files(cases, files.keys())
    if spec.subsets:
        cases = [*select_subsets({case.id: case for case in cases}, spec.subsets).values()]
    cases, notes = select_series(cases, spec.series)
    if labels := list_possible_labels(files):
        counted = pluralise(len(labels), "file")
        notes.append(f"{counted} may hold labels. To score by them, set data.labelFormats.")
    return build_manifest(source, cases, files, [others, *notes]), files


def list_unlabelled_images(
    source: Store, spec: Source, known: SourceMetadata, *, to_segment: bool
) -> Listing:
    """List the rows of the source's table, or else each picture and volume as its own case."""
    files = read_image_metadata(source, known)
    key, table = find_table(source, spec, list(files), ["image"])
    if table:
        cases = read_table_cases(source, key, table, files)
    else:
        cases = [build_picture_case(name, [name]) for name in files if is_image(name)]
        cases += drop_auxiliary_files(find_volume_cases(source, files))
        if to_segment:
            cases = [case for case in cases if not is_mask(case.files[0])] or cases
        assign_unlabelled_patients(cases, {})
    for case in cases:
        case.label = None
        if to_segment and case.mask:
            case.files, case.mask = case.files[: case.files.index(case.mask)], None
    _require_cases(source, cases)
    others = describe_ignored_files(cases, files.keys() - {key})
    cases, notes = select_series(cases, spec.series)
    return build_manifest(source, cases, files, [others, *notes], with_names=True), files


def list_labelled_images(source: Store, spec: Source, known: SourceMetadata) -> Listing:
    """List images as for training, but with each picture in a patient's folder as its own case."""
    manifest, files = index_images(source, spec, known)
    if find_table(source, spec, list(files), ["image"])[1]:
        return manifest, files
    cases = []
    for case in manifest.cases.values():
        pictures = [{"id": key, "files": [key]} for key in case.files if is_image(key)]
        cases += [case.model_copy(update=own | {"stamps": []}) for own in pictures or [{}]]
    return build_manifest(source, cases, files, manifest.notes[:-1], with_names=True), files


def _require_cases(source: Store, cases: list[Case]) -> None:
    if not cases:
        raise NoScansError(
            f"{source.uri} holds no scan or image that the model could take, or does not exist. "
            "Point data.source or --source at the data."
        )
