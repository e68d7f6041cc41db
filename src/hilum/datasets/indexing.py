"""Joining a source's scans with its tables. Nothing that either of them names is dropped."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from hilum.datasets.discovery import FileFacts, find_scans, survey, visible_entries
from hilum.datasets.findings import read_excluded, read_nodules, read_scan_list
from hilum.datasets.manifest import Case, Manifest
from hilum.errors import RefusalError, some
from hilum.spec.data import Data
from hilum.store import Entry, Store
from hilum.telemetry import progress

Value = TypeVar("Value")


def index_source(
    source: Store, spec: Data, known: dict[str, FileFacts]
) -> tuple[Manifest, dict[str, FileFacts]]:
    """The manifest, without folds, and the facts to pass as `known` next time."""
    files = survey(source, visible_entries(source), known)
    cases = {case.id: case for case in find_scans(source, files)}
    if not cases:
        raise RefusalError(
            f"{source.uri} holds no DICOM, NIfTI or MetaImage scans, or does not exist. "
            "Point data.source or --source at the data."
        )
    tables = _Tables(source, list(files))
    nodules = tables.read("annotations", spec.annotations, ["annotations.csv"], read_nodules)
    if not nodules:
        raise RefusalError(
            f"{source.uri} has no annotations.csv with a nodule in it. "
            "Add one, or give the table's path as data.annotations."
        )
    excluded = tables.read("excluded", spec.excluded, ["annotations_excluded.csv"], read_excluded)
    listed = tables.read(
        "scanList", spec.scan_list, ["seriesuids.csv", "scans.csv"], read_scan_list
    )

    notes = [f"Labels come from {', '.join(tables.used)}."]
    in_scans = {key for case in cases.values() for key in case.files}
    if others := [key for key in files if key not in in_scans and key not in tables.used]:
        notes.append(f"{len(others)} other files are not part of any scan: {some(others)}.")
    _refuse_strays(list(cases.values()), listed)
    missing = sorted({*listed, *nodules} - set(cases))
    if spec.subsets:
        cases = _only_subsets(cases, spec.subsets)
        notes.append(
            f"Only subsets {spec.subsets} are used; {len(missing)} listed scans have no file."
        )
    else:
        cause = "a table names it, but the source has no such scan; add the scan or mend its id"
        cases |= {scan: Case(id=scan, patient=scan, refusal=cause) for scan in missing}

    for done, case in enumerate(cases.values(), 1):
        case.patient = listed.get(case.id) or case.patient
        # Sorted, so that the order of a table's rows changes no step's key.
        case.nodules = sorted(nodules[case.id].rows().tolist()) if case.id in nodules else []
        case.excluded = sorted(excluded[case.id].rows().tolist()) if case.id in excluded else []
        _fingerprint(source, case, files)
        progress("fingerprinting", done, len(cases))
    return Manifest(source=source.uri, cases=dict(sorted(cases.items())), notes=notes), files


class _Tables:
    """Finds tables wherever the archives put them."""

    def __init__(self, source: Store, keys: Sequence[str]) -> None:
        self._source, self._keys = source, keys
        self.used: list[str] = []

    def read(
        self,
        setting: str,
        given: str | None,
        usual_names: list[str],
        reader: Callable[[str, bytes], dict[str, Value]],
    ) -> dict[str, Value]:
        keys = [key for key in self._keys if PurePosixPath(key).name.lower() in usual_names]
        if given is not None:
            keys = [key for key in self._keys if PurePosixPath(key) == PurePosixPath(given)]
            if not keys:
                raise RefusalError(f"data.{setting}: {self._source.uri} has no file {given}.")
        if not keys:
            return {}
        contents = [self._source.read(key) for key in keys]
        if len({tuple(sorted(content.split())) for content in contents}) > 1:
            raise RefusalError(
                f"{self._source.uri} has tables that differ: {some(keys)}. "
                f"Say which to use with data.{setting}."
            )
        self.used.append(keys[0])
        return reader(self._source.uri_of(keys[0]), contents[0])


def _refuse_strays(cases: list[Case], listed: dict[str, str]) -> None:
    has_subsets = any(case.subset is not None for case in cases)
    for case in (case for case in cases if not case.refusal):
        if listed and case.id not in listed:
            case.refusal = "the list of scans leaves it out, so it may not be annotated; list it"
        elif has_subsets and case.subset is None:
            case.refusal = "it is in no subsetN folder, as the others are; move it into one"


def _only_subsets(cases: dict[str, Case], subsets: list[int]) -> dict[str, Case]:
    if absent := set(subsets) - {case.subset for case in cases.values()}:
        raise RefusalError(f"data.subsets names subset{min(absent)}, which the source lacks.")
    return {scan: case for scan, case in cases.items() if case.subset in subsets}


def _fingerprint(source: Store, case: Case, files: dict[str, FileFacts]) -> None:
    prints = []
    for key in case.files:
        facts = files.get(key) or FileFacts(stamp=source.entry(key).stamp)
        facts.fingerprint = facts.fingerprint or source.fingerprint(Entry(key, facts.stamp))
        case.stamps.append(facts.stamp)
        prints.append(facts.fingerprint)
    case.fingerprint = hashlib.sha256(" ".join(sorted(prints)).encode()).hexdigest()
