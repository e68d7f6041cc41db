"""Running the annotation readers on a source, and joining what they find."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from hilum.datasets.labels.consensus import Row, merge_outlines, to_row
from hilum.errors import RefusalError, list_few, pluralise
from hilum.formats.annotations import (
    AnnotatedSource,
    AnnotationReader,
    Annotations,
    ContentReader,
    Outline,
)
from hilum.formats.findings import MOST_FINDINGS_PER_SCAN
from hilum.plugins import ANNOTATIONS, load_plugin, plugin_names
from hilum.spec.data import Source

TABLE_READER = "table"


class NoLabelsError(RefusalError):
    """A source has no label file in any format."""


@dataclass
class Labels:
    """The findings of all formats, by scan id."""

    files: list[str] = field(default_factory=list)
    nodules: dict[str, list[Row]] = field(default_factory=dict)
    excluded: dict[str, list[Row]] = field(default_factory=dict)
    rejected: dict[str, list[Row]] = field(default_factory=dict)
    patients: dict[str, str] = field(default_factory=dict)
    read_scans: set[str] = field(default_factory=set)  # those that a label file shows to be read
    covers_all: bool = False  # a scan without findings is clear, as with LUNA16's table
    unused: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def find_readers(keys: Collection[str], spec: Source) -> dict[str, AnnotationReader]:
    """Return the readers to try on a source. Hilum's own table wins over other formats."""
    if uses_table(keys, spec):
        return {TABLE_READER: _load(TABLE_READER)}
    readers = {name: _load(name) for name in spec.label_formats or plugin_names(ANNOTATIONS)}
    return {name: reader for name, reader in readers.items() if reader.claims(keys, spec)}


def uses_table(keys: Collection[str], spec: Source) -> bool:
    is_allowed = not spec.label_formats or TABLE_READER in spec.label_formats
    return is_allowed and _load(TABLE_READER).claims(keys, spec)


def names_labels(keys: Collection[str], spec: Source) -> bool:
    """Tell whether the file names or the spec say that a source has labels."""
    readers = find_readers(keys, spec).values()
    return bool(spec.label_formats) or any(ContentReader not in type(r).__mro__ for r in readers)


def read_labels(source: AnnotatedSource, possible: Collection[str]) -> Labels:
    """Read all formats. Any of the `possible` label files that no reader takes is reported."""
    readers = find_readers(source.keys, source.spec)
    labels = _join({name: reader.read(source) for name, reader in readers.items()}, source.spec)
    if TABLE_READER in readers:
        cause = "the annotations table comes first"
    elif source.spec.label_formats:
        cause = "they are in none of data.labelFormats"
    else:
        cause = "they hold no labels that Hilum can read"
    labels.unused = dict.fromkeys({*possible} - {*labels.files}, cause) | labels.unused
    labels.notes += describe_unused(labels.unused)
    return labels


def describe_unread(titles: list[str]) -> str:
    scans = pluralise(len(titles), "scan has no labels and is", "scans have no labels and are")
    return f"{scans} left out as unread: {list_few(titles, 10)}."


def _load(name: str) -> AnnotationReader:
    reader: AnnotationReader = load_plugin(ANNOTATIONS, name)()
    return reader


def _join(found: Mapping[str, Annotations], spec: Source) -> Labels:
    labels = Labels()
    used = {name: own for name, own in found.items() if own.files}
    if len(used) > 1 and any(own.nodules for own in used.values()):
        raise RefusalError(
            f"{spec.source} has annotations in several formats: {', '.join(used)}. Keep one, or "
            "choose with data.labelFormats."
        )
    outlines: dict[str, list[tuple[str, Outline]]] = defaultdict(list)
    for name, own in found.items():
        labels.files += own.files
        labels.nodules |= {scan: rows.rows().tolist() for scan, rows in own.nodules.items()}
        labels.excluded |= {scan: rows.rows().tolist() for scan, rows in own.excluded.items()}
        labels.patients |= own.patients
        labels.read_scans |= {*(own.read_scans or []), *(one.scan for one in own.outlines)}
        labels.covers_all |= own.read_scans is None and name in used
        labels.unused |= own.unused
        labels.notes += own.notes
        for outline in own.outlines:
            outlines[outline.scan].append((name, outline))
    if labels.nodules and spec.min_readers > 1:
        labels.notes.append("data.minReaders is not applied: these labels do not name readers.")
    for key in labels.files:
        labels.unused.pop(key, None)
    _add_outlines(labels, outlines, spec.min_readers)
    return labels


def _add_outlines(
    labels: Labels, outlines: Mapping[str, list[tuple[str, Outline]]], min_readers: int
) -> None:
    doubtful = 0
    for scan, own in outlines.items():
        if len(own) > MOST_FINDINGS_PER_SCAN:
            raise RefusalError(
                f"The scan {scan} is over the limit of {MOST_FINDINGS_PER_SCAN:,} outlines. "
                "Check that its labels are lesions."
            )
        for lesion in merge_outlines([one for one in own if one[1].role == "nodule"]):
            doubtful += lesion.readers < min_readers
            table = labels.excluded if lesion.readers < min_readers else labels.nodules
            table.setdefault(scan, []).append(lesion.row)
        for role, table in (("excluded", labels.excluded), ("rejected", labels.rejected)):
            if rows := {tuple(to_row(outline)) for _, outline in own if outline.role == role}:
                table.setdefault(scan, []).extend(map(list, rows))
    if doubtful:
        lesions = pluralise(doubtful, "lesion")
        labels.notes.append(f"Excluded, with fewer than {min_readers} readers: {lesions}.")


def describe_unused(unused: Mapping[str, str]) -> list[str]:
    by_cause = defaultdict(list)
    for key, cause in sorted(unused.items()):
        by_cause[cause].append(key)
    return [
        f"These label files are not used, as {cause}: {list_few(keys, 5)}."
        for cause, keys in by_cause.items()
    ]
