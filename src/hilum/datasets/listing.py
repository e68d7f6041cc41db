"""How the listing of every source ends: with the cases' fingerprints, in a manifest."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from hilum.datasets.discovery import FileFacts
from hilum.datasets.manifest import Case, Manifest
from hilum.imaging.files import scan_suffix
from hilum.store import Entry, Store
from hilum.telemetry import progress

MOST_REPORTS = 200


def manifest_of(
    source: Store,
    cases: Collection[Case],
    files: dict[str, FileFacts],
    notes: Iterable[str | None],
    *,
    with_names: bool = False,
) -> Manifest:
    """`with_names` is for tasks in which files' names order slices and tell maps apart."""
    for done, case in enumerate(cases, 1):
        _fingerprint(source, case, files, with_names)
        if done % (1 + len(cases) // MOST_REPORTS) == 0 or done == len(cases):
            progress("fingerprinting", done, len(cases))
    patients = len({case.patient for case in cases})
    count = f"As far as the source tells, the {len(cases)} scans are of {patients} patients."
    by_id = {case.id: case for case in sorted(cases, key=lambda case: case.id)}
    return Manifest(source=source.uri, cases=by_id, notes=[*filter(None, notes), count])


def _fingerprint(source: Store, case: Case, files: dict[str, FileFacts], with_names: bool) -> None:
    prints = [scan_suffix(key) or "" for key in case.files[:1]]  # it decides how a file is read
    for key in case.files:
        facts = files.get(key) or FileFacts(stamp=source.entry(key).stamp)
        facts.fingerprint = facts.fingerprint or source.fingerprint(Entry(key, facts.stamp))
        case.stamps.append(facts.stamp)
        prints.append(f"{PurePosixPath(key).name}/" * with_names + facts.fingerprint)
    own = 1 + case.files.index(case.mask) if case.mask else len(prints)
    case.fingerprint = "/".join(  # the mask's is apart, so that a copy with another mask is known
        hashlib.sha256(" ".join(sorted(part)).encode()).hexdigest()
        for part in (prints[:own], prints[own:])
        if part
    )
