"""Joining a source's scans with its tables. Nothing that either of them names is dropped."""

from collections import Counter
from collections.abc import Collection

from hilum.datasets.dicom.selection import select_labelled_series
from hilum.datasets.discovery import (
    FileMetadata,
    describe_ignored_files,
    list_visible_entries,
    read_metadata,
)
from hilum.datasets.labels.label_files import (
    list_possible_labels,
    redact_label_notes,
    separate_masks,
)
from hilum.datasets.labels.reading import (
    Labels,
    NoLabelsError,
    describe_unread,
    names_labels,
    read_labels,
    uses_table,
)
from hilum.datasets.labels.source import LabelSource
from hilum.datasets.layouts.folder_names import find_patient_folders
from hilum.datasets.listing import build_manifest
from hilum.datasets.manifest import Case, Manifest
from hilum.datasets.patients import Layout, assign_patients
from hilum.errors import RefusalError, list_few, pluralise
from hilum.formats.findings import (
    read_excluded,
    read_scan_list,
)
from hilum.formats.patient_columns import refuse_doubtful_columns
from hilum.formats.source_tables import SCAN_LISTS, SourceTables
from hilum.formats.tables import read_table
from hilum.spec.data import Source
from hilum.store import Store


def index_source(
    source: Store, spec: Source, known: dict[str, FileMetadata]
) -> tuple[Manifest, dict[str, FileMetadata]]:
    """Return the manifest, without folds, and the metadata to pass as `known` next time."""
    files = read_metadata(source, list_visible_entries(source), known)
    scans, masks = separate_masks(source, files, has_table=uses_table(files, spec))
    cases = {case.id: case for case in scans}
    if not cases:
        raise NoLabelsError(
            f"{source.uri} holds no DICOM, NIfTI, MetaImage or NRRD scans, or does not exist. "
            "Point data.source or --source at the data."
        )
    label_source = LabelSource(source, spec, files, cases, masks)
    labels = read_labels(label_source, [*masks, *list_possible_labels(files)])
    _require_nodules(source, spec, labels)
    nodules, noted, tables = labels.nodules, labels.patients, SourceTables(source, files, cases)
    in_table = tables.read("excluded", spec.excluded, ["annotations_excluded"], read_excluded)
    excluded = labels.excluded | {
        scan: [*labels.excluded.get(scan, []), *own.rows().tolist()]
        for scan, own in in_table.items()
    }
    listed = tables.read("scanList", spec.scan_list, SCAN_LISTS, read_scan_list)

    if excluded and not excluded.keys() & {*cases, *listed, *nodules}:
        raise RefusalError(
            f"No excluded finding in {source.uri} is of a known scan. Check the ids."
        )

    used = [*labels.files, *tables.used]
    notes = [f"Labels come from {list_few(used, limit=5)}.", *labels.notes]
    notes = redact_label_notes(source, files, [*labels.files, *labels.unused], notes)
    explained = {*used, *labels.unused, *(key for own in masks.values() for key in own)}
    if others := describe_ignored_files(cases.values(), files.keys() - explained):
        notes.append(others)
    _refuse_unlisted(list(cases.values()), listed if labels.covers_all else {})
    missing = {*listed, *nodules} - cases.keys()
    if spec.subsets:
        cases = select_subsets(cases, spec.subsets)
        uids = {case.coverage.series for case in cases.values() if case.coverage}
        # They are taken to be of other subsets, unless the list lacks them or files have the UID.
        missing = {scan for scan in missing if scan in uids or (listed and scan not in listed)}
        counts = Counter(case.subset for case in cases.values())
        chosen = ", ".join(
            f"subset{subset} ({pluralise(counts[subset], 'scan')})" for subset in spec.subsets
        )
        notes.append(
            f"Only these are used, and scans missing from them cannot be noticed: {chosen}."
        )
    cause = "a table names it, but the source has no such scan; add the scan or mend its id"
    cases |= {
        scan: Case(id=scan, patient=listed.get(scan) or scan, refusal=cause) for scan in missing
    }

    folders, are_apart = find_patient_folders(cases.values()), spec.each_image_is_a_patient
    assign_patients(cases.values(), Layout(source.uri, folders, listed, noted, are_apart))
    if listed:
        scan_list = read_table(*tables.content(tables.used[-1]), ["seriesuid"], bare=True)
        refuse_doubtful_columns(scan_list, scan_list.ids("seriesuid"), cases.values())
    for case in cases.values():
        case.is_named = any(case.id in table for table in (listed, nodules, excluded))
        # Sorted, so that the order of a table's rows changes no step's key.
        case.nodules = sorted(nodules.get(case.id, []))
        case.excluded = sorted(excluded.get(case.id, []))
        case.rejected = sorted(labels.rejected.get(case.id, []))
    notes += select_labelled_series(cases, spec.series)
    if not labels.covers_all and spec.unlabelled_scans == "unread":
        notes += _drop_unread(cases, {*labels.read_scans, *listed})
    return build_manifest(source, cases.values(), files, notes), files


def has_annotations(source: Store, spec: Source) -> bool:
    """Tell whether the source's file names or the spec say that it has labels."""
    return names_labels([entry.key for entry in list_visible_entries(source)], spec)


def _require_nodules(source: Store, spec: Source, labels: Labels) -> None:
    if labels.nodules or (labels.files and not spec.is_first):  # a further source may be healthy
        return
    if labels.files and not labels.covers_all:
        cause = f"has no nodule in its labels ({list_few(labels.files)})"
        cure = "Check data.structures and data.minReaders."
    else:
        cause = "has no annotations.csv, .tsv or .xlsx with a nodule in it, and no other labels"
        cure = "Add labels, or give the table's path as data.annotations."
    refusal = RefusalError if labels.files else NoLabelsError
    raise refusal(" ".join([f"{source.uri} {cause}.", *labels.notes, cure]))


def _drop_unread(cases: dict[str, Case], read_scans: Collection[str]) -> list[str]:
    """Remove the scans that nobody has read, which would pass for healthy ones."""
    unread = sorted(
        scan
        for scan, case in cases.items()
        if scan not in read_scans and not (case.nodules or case.refusal)
    )
    titles = [cases.pop(scan).title for scan in unread]
    cure = "List those that were read as clear in scans.csv, or set data.unlabelledScans: clear."
    return [f"{describe_unread(titles)} {cure}"] if unread else []


def _refuse_unlisted(cases: list[Case], listed: dict[str, str]) -> None:
    has_subsets = any(case.subset is not None for case in cases)
    for case in (case for case in cases if not case.refusal):
        if listed and case.id not in listed:
            case.refusal = "the list of scans leaves it out, so it may not be annotated; list it"
        elif has_subsets and case.subset is None:
            case.refusal = "it is in no subsetN folder, as the others are; move it into one"


def select_subsets(cases: dict[str, Case], subsets: list[int]) -> dict[str, Case]:
    if absent := set(subsets) - {case.subset for case in cases.values()}:
        raise RefusalError(f"data.subsets names subset{min(absent)}, which the source lacks.")
    return {scan: case for scan, case in cases.items() if case.subset in subsets}
