"""Joining a source's scans with its tables. Nothing that either of them names is dropped."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from hilum.datasets.discovery import FileFacts, find_scans, other_files, survey, visible_entries
from hilum.datasets.findings import read_excluded, read_nodules, read_scan_list
from hilum.datasets.manifest import Case, Manifest
from hilum.errors import RefusalError, some
from hilum.imaging.files import scan_suffix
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

    if excluded and not excluded.keys() & {*cases, *listed, *nodules}:
        raise RefusalError(
            f"No excluded finding in {source.uri} is of a known scan. Check the ids."
        )

    notes = [f"Labels come from {', '.join(tables.used)}."]
    if others := other_files(cases.values(), files.keys() - tables.used):
        notes.append(others)
    _refuse_strays(list(cases.values()), listed)
    missing = {*listed, *nodules} - cases.keys()
    if spec.subsets:
        # They are taken to be of other subsets, unless the list lacks them or a file has the name.
        present = {scan.lower() for scan in cases}
        missing = {s for s in missing if (listed and s not in listed) or _bare_id(s) in present}
        cases = _only_subsets(cases, spec.subsets)
        counts = Counter(case.subset for case in cases.values())
        used = ", ".join(f"subset{subset} ({counts[subset]} scans)" for subset in spec.subsets)
        notes.append(f"Only these are used, and scans missing from them cannot be noticed: {used}.")
    cause = "a table names it, but the source has no such scan; add the scan or mend its id"
    cases |= {scan: Case(id=scan, patient=scan, refusal=cause) for scan in missing}

    for done, case in enumerate(cases.values(), 1):
        case.patient = listed.get(case.id) or case.patient
        case.is_named = any(case.id in table for table in (listed, nodules, excluded))
        # Sorted, so that the order of a table's rows changes no step's key.
        case.nodules = sorted(nodules[case.id].rows().tolist()) if case.id in nodules else []
        case.excluded = sorted(excluded[case.id].rows().tolist()) if case.id in excluded else []
        fingerprint(source, case, files)
        progress("fingerprinting", done, len(cases))
    patients = len({case.patient for case in cases.values()})
    notes.append(
        f"As far as headers and tables tell, the {len(cases)} scans are of {patients} patients."
    )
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


def _bare_id(scan: str) -> str:
    return scan.lower().removesuffix(scan_suffix(scan) or "")


def _only_subsets(cases: dict[str, Case], subsets: list[int]) -> dict[str, Case]:
    if absent := set(subsets) - {case.subset for case in cases.values()}:
        raise RefusalError(f"data.subsets names subset{min(absent)}, which the source lacks.")
    return {scan: case for scan, case in cases.items() if case.subset in subsets}


def fingerprint(source: Store, case: Case, files: dict[str, FileFacts]) -> None:
    prints = [scan_suffix(key) or "" for key in case.files[:1]]  # it decides how a file is read
    for key in case.files:
        facts = files.get(key) or FileFacts(stamp=source.entry(key).stamp)
        facts.fingerprint = facts.fingerprint or source.fingerprint(Entry(key, facts.stamp))
        case.stamps.append(facts.stamp)
        prints.append(facts.fingerprint)
    case.fingerprint = hashlib.sha256(" ".join(sorted(prints)).encode()).hexdigest()
