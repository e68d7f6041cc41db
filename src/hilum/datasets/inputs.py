"""Listing a source for a model that exists: with its labels if it has any, or as plain scans."""

from collections.abc import Collection, Iterator

from hilum.datasets import image_cases, indexing
from hilum.datasets.discovery import (
    FOREIGN_FOLDERS,
    FileFacts,
    find_scans,
    other_files,
    survey,
    visible_entries,
)
from hilum.datasets.image_cases import picture_case, survey_images, volume_cases, without_side_files
from hilum.datasets.image_tables import OPTIONAL_COLUMNS, PARTS, table_cases
from hilum.datasets.labelled_images import find_table, index_images
from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.masked_images import LUNA16_MASKS, is_mask
from hilum.datasets.tables import TABLE_SUFFIXES
from hilum.errors import RefusalError
from hilum.imaging.files import scan_suffix
from hilum.imaging.images import is_image
from hilum.spec.data import Source
from hilum.store import Store
from hilum.telemetry import progress

Facts = dict[str, FileFacts]
Listing = tuple[Manifest, Facts]
LABEL_COLUMNS, _, MASK_COLUMNS, _ = OPTIONAL_COLUMNS


def has_annotations(source: Store, spec: Source) -> bool:
    endings = tuple(f"/annotations{suffix}" for suffix in TABLE_SUFFIXES)
    keys = (f"/{entry.key.lower()}" for entry in visible_entries(source))
    return bool(spec.annotations) or any(key.endswith(endings) for key in keys)


def has_classes(source: Store, spec: Source, classes: Collection[str]) -> bool:
    """Folders that are not named as the model's classes are taken to be patients'."""
    keys = [entry.key for entry in visible_entries(source)]
    if table := find_table(source, spec, keys, ["image"])[1]:
        return any(table.texts(*LABEL_COLUMNS))
    paths = [key.split("/")[:-1] for key in keys]
    folders = {next((name for name in path if name.lower() not in PARTS), "") for path in paths}
    return len(folders - {""}) > 1 and not folders.isdisjoint(classes)


def has_masks(source: Store, spec: Source) -> bool:
    keys = [entry.key for entry in visible_entries(source, FOREIGN_FOLDERS - {LUNA16_MASKS})]
    table = find_table(source, spec, keys, ["image"])[1]
    roles = {is_mask(key) for key in keys if is_image(key) or scan_suffix(key)}
    return True in roles or bool(table and any(table.texts(*MASK_COLUMNS)))


def plain_scans(source: Store, spec: Source, known: Facts) -> Listing:
    files = survey(source, visible_entries(source), known)
    cases = find_scans(source, files)
    others = other_files(cases, files.keys())
    if spec.subsets:
        cases = [*indexing.only_subsets({case.id: case for case in cases}, spec.subsets).values()]
    for case in _counted(cases):
        indexing.fingerprint(source, case, files)
    return _manifest(source, cases, others), files


def plain_images(source: Store, spec: Source, known: Facts, *, to_segment: bool) -> Listing:
    """The rows of the source's table, or else each picture and volume by itself."""
    files = survey_images(source, known)
    key, table = find_table(source, spec, list(files), ["image"])
    if table:
        cases = table_cases(source, key, table, files)
    else:
        cases = [picture_case(name, [name]) for name in files if is_image(name)]
        cases += without_side_files(volume_cases(source, files))
    for case in cases:
        case.label, case.patient = None, case.patient or case.id
        if to_segment and case.mask:
            case.files, case.mask = case.files[: case.files.index(case.mask)], None
    if to_segment and not table:
        cases = [case for case in cases if not is_mask(case.files[0])] or cases
    for case in _counted(cases):
        image_cases.fingerprint(source, case, files)
    return _manifest(source, cases, other_files(cases, files.keys() - {key})), files


def classed_images(source: Store, spec: Source, known: Facts) -> Listing:
    """As for training, but that each picture in a patient's folder gets an answer of its own."""
    manifest, files = index_images(source, spec, known)
    if find_table(source, spec, list(files), ["image"])[1]:
        return manifest, files
    for stack in [case for case in manifest.cases.values() if is_image(case.files[0])]:
        del manifest.cases[stack.id]
        for key in stack.files:
            picture = stack.model_copy(update={"id": key, "files": [key], "stamps": []})
            image_cases.fingerprint(source, picture, files)
            manifest.cases[key] = picture
    manifest.cases = dict(sorted(manifest.cases.items()))
    return manifest, files


def _counted(cases: list[Case]) -> Iterator[Case]:
    for done, case in enumerate(cases, 1):
        yield case
        if done % 100 == 0 or done == len(cases) or not is_image(case.id):
            progress("fingerprinting", done, len(cases))


def _manifest(source: Store, cases: list[Case], note: str | None) -> Manifest:
    if not cases:
        raise RefusalError(
            f"{source.uri} holds no scan or image that the model could take, or does not exist. "
            "Point data.source or --source at the data."
        )
    by_id = {case.id: case for case in sorted(cases, key=lambda case: case.id)}
    return Manifest(source=source.uri, cases=by_id, notes=[note] if note else [])
