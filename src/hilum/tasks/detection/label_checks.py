"""Checking the nodule table against the prepared scans."""

import math
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hilum.datasets.coordinates import describe_nodules_outside, diagnose_coordinates
from hilum.datasets.manifest import Case, ScanRecord
from hilum.imaging.geometry import Spheres
from hilum.imaging.prepared import REGION_FILES, PreparedScan, Region
from hilum.store.requests import map_requests
from hilum.tasks.detection.masses import are_searched
from hilum.worker.context import Context

MOST_SCANS_LOOKED_AT = 30


def check_against_labels(
    context: Context, cases: list[Case], records: dict[str, ScanRecord]
) -> None:
    """Refuse scans that do not fit their labels. This reruns, as the cache ignores labels."""
    annotated = [(c, records[c.id]) for c in cases if c.nodules and not records[c.id].refusal]
    # Each source has a table of its own, and a large right one must not hide a small wrong one.
    for _, own in groupby(annotated, lambda pair: pair[0].source):
        _check_table(context, list(own))


def note_unsearched(context: Context, case: Case, record: ScanRecord) -> None:
    """Add a note on any annotated nodules that the lung mask leaves out."""
    with TemporaryDirectory(dir=context.scratch) as copy:
        region = Region.open(context.scan_files.fetch(record, Path(copy), *REGION_FILES))
        record.unsearched = np.flatnonzero(~are_searched(region, case.findings.nodules)).tolist()
    if count := len(record.unsearched):
        lie = "lies" if count == 1 else "lie"
        record.notes.append(f"{count} of its nodules {lie} outside the search region.")


def _check_table(context: Context, annotated: list[tuple[Case, ScanRecord]]) -> None:
    sample = annotated[:: math.ceil(len(annotated) / MOST_SCANS_LOOKED_AT)]
    table_refusal = diagnose_coordinates(_load_with_voxels(context, sample))
    for case, record in annotated:
        record.refusal = table_refusal or describe_nodules_outside(case.findings.nodules, record)
    accepted = [(case, record) for case, record in annotated if not record.refusal]
    map_requests(
        context.store, "checking labels", lambda one: note_unsearched(context, *one), accepted
    )


def _load_with_voxels(
    context: Context, scans: list[tuple[Case, ScanRecord]]
) -> Iterator[tuple[Spheres, ScanRecord, PreparedScan]]:
    for case, record in scans:
        with TemporaryDirectory(dir=context.scratch) as copy:
            folder = context.scan_files.fetch(record, Path(copy))
            yield case.findings.nodules, record, PreparedScan.open(folder)
