"""The space and time that prepared scans take: seen in the store, or tried on a few scans."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Self

from hilum.datasets.discovery import fetch_case_files
from hilum.datasets.manifest import Case, Manifest
from hilum.pipeline.packs import list_packs, read_contents
from hilum.pipeline.results import ResultStore
from hilum.pipeline.step import Step
from hilum.settings import read_settings
from hilum.spec.run import RunSpec
from hilum.steps.preprocess import list_prepared_keys, prepare_case
from hilum.store import Store, open_store
from hilum.store.requests import map_requests
from hilum.task import Preparer, find_task
from hilum.telemetry import log_progress
from hilum.training.stopwatch import cpu_seconds
from hilum.worker.source_files import count_source_bytes
from hilum.worker.streaming import SHARE_FOR_SCANS, count_readers, window_sizes

TRIED_QUANTILES = (1 / 2, 1 / 6, 5 / 6)  # of the scans, by the size of their files
TRY_FOR_S = 20


@dataclass(frozen=True)
class ScanSpace:
    sizes_bytes: dict[str, float]  # of each scan once it is prepared
    new: list[str]  # the scans that are not prepared yet
    tried: int
    cpu_seconds: float  # for each of the new

    @classmethod
    def of(cls, spec: RunSpec, manifest: Manifest, store: Store) -> tuple[Self | None, list[Case]]:
        """Return the space, unless every tried scan is refused, and the tried scans that are.

        It writes nothing to the store.
        """
        task = find_task(spec.task)
        preparer = task.data.training_preparer(spec.settings)
        stored = _prepared_bytes(store) | _packed_bytes(store, preparer)
        cases = [case for case in manifest.cases.values() if not case.refusal]
        keys = list_prepared_keys(task, preparer, cases)
        sizes: dict[str, float] = {scan: stored[key] for scan, key in keys.items() if key in stored}
        new = [case for case in cases if case.id not in sizes]
        if not new:
            return cls(sizes, [], 0, 0), []
        tried, refused = _measure_sample_scans(new, manifest, preparer)
        if not tried:
            return None, refused
        size_bytes, seconds = map(fmean, zip(*tried, strict=True))
        guessed = {case.id: size_bytes for case in new}
        return cls(sizes | guessed, [*guessed], len(tried), seconds), refused

    def total_bytes(self, scans: list[str]) -> float:
        return sum(self.sizes_bytes.get(scan, 0) for scan in scans)

    def scratch_bytes(self, spec: RunSpec, step: Step, manifest: Manifest, store: Store) -> float:
        """Return the least scratch space that each pod needs for scans. Folders need no copy."""
        largest = sorted(self.sizes_bytes.values(), reverse=True)
        if step.kind == "preprocess":
            cases = [manifest.cases[scan] for scan in self.new]
            copies = [
                count_source_bytes(c) for c in cases if _is_bucket(manifest.get_source_uri(c))
            ]
            return max(copies, default=0) + sum(largest[:1])
        if not _is_bucket(store.uri):
            return sum(largest[:1]) if step.kind == "mask" else 0
        plan = find_task(spec.task).plan
        if step.kind not in ("train", *plan.STEPS_STAGING_A_FOLD):
            return sum(largest[:1]) * (2 if step.kind == "mask" else 1)
        fold = manifest.fold(step.arguments["fold"])
        tested = [] if step.kind == "train" else fold.test
        whole = self.total_bytes(fold.training + fold.validation + tested)
        if (at_once := plan.scans_at_once(spec.settings)) is None:
            return whole
        window = window_sizes(largest, at_once, count_readers(spec, step))
        return min(whole, sum(window)) / SHARE_FOR_SCANS


def _is_bucket(uri: str) -> bool:
    return uri.startswith("s3://")


def _prepared_bytes(store: Store) -> dict[str, int]:
    """Return the size of each prepared scan by its key, from one listing of the store."""
    attempts: dict[str, dict[str, int]] = {}
    for entry in store.entries("steps/prepare"):
        *key, attempt = entry.key.split("/")[:4]
        own = attempts.setdefault("/".join(key), {})
        own[attempt] = own.get(attempt, 0) + entry.size_bytes
    return {key: max(own.values()) for key, own in attempts.items() if "result.json" in own}


def _packed_bytes(store: Store, preparer: Preparer) -> dict[str, int]:
    packs = list(list_packs(results := ResultStore(store), preparer.settings))
    read = map_requests(store, "listing packs", partial(read_contents, results), packs)
    return {key: scan.size_bytes for contents in read for key, scan in contents.items()}


def _measure_sample_scans(
    cases: list[Case], manifest: Manifest, preparer: Preparer
) -> tuple[list[tuple[int, float]], list[Case]]:
    """Return the bytes and CPU seconds of each accepted scan, and the refused ones."""
    by_size, scratch = sorted(cases, key=count_source_bytes), read_settings().scratch
    chosen = [by_size[n] for n in dict.fromkeys(int(q * len(cases)) for q in TRIED_QUANTILES)]
    tried, refused, began = [], [], time.monotonic()
    for done, case in enumerate(chosen, 1):
        source, used_s = open_store(manifest.get_source_uri(case)), cpu_seconds()
        with (
            TemporaryDirectory(dir=scratch) as folder,
            fetch_case_files(source, case, scratch) as paths,
        ):
            record = prepare_case(case, paths, preparer, Path(folder))
            size_bytes = sum(file.stat().st_size for file in Path(folder).iterdir())
        if record.refusal:
            refused.append(case.model_copy(update={"refusal": record.refusal}))
        else:
            tried.append((size_bytes, cpu_seconds() - used_s))
        log_progress("trying scans", done, len(chosen))
        if tried and time.monotonic() - began > TRY_FOR_S:
            break
    return tried, refused
