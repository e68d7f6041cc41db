"""The last stage of listing any source: fingerprinting its cases and building the manifest."""

from collections.abc import Collection, Iterable

from hilum.datasets.case_redaction import redact_cases
from hilum.datasets.discovery import FileMetadata
from hilum.datasets.fingerprints import add_fingerprints
from hilum.datasets.manifest import Case, Manifest
from hilum.errors import pluralise
from hilum.store import Store

SourceMetadata = dict[str, FileMetadata]  # by the file's key
Listing = tuple[Manifest, SourceMetadata]


def build_manifest(
    source: Store,
    cases: Collection[Case],
    files: dict[str, FileMetadata],
    notes: Iterable[str | None],
    *,
    with_names: bool = False,
) -> Manifest:
    """Fingerprint the cases, mask patients' names, and return the manifest.

    `with_names` hashes file names too, for tasks in which they order slices or tell maps apart.
    """
    add_fingerprints(source, cases, files, with_names=with_names)
    redact = redact_cases(source, cases, files)
    patients = len({case.patient for case in cases})
    scans = pluralise(len(cases), "scan is", "scans are")
    count = f"As far as the source tells, the {scans} of {pluralise(patients, 'patient')}."
    by_id = {case.id: case for case in sorted(cases, key=lambda case: case.id)}
    shown = [redact(note) for note in notes if note]
    return Manifest(source=source.uri, cases=by_id, notes=[*shown, count])
