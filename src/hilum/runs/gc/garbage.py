"""Finding what can be deleted, in an order that leaves the store consistent if interrupted."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from graphlib import TopologicalSorter

from hilum.pipeline.results import DamagedError, ResultStore
from hilum.runs.catalogue import RUN_FOLDER, RunRecord, list_runs
from hilum.runs.folder import DELETED
from hilum.runs.gc.references import (
    References,
    collect_references,
    find_referenced_steps,
    parse_step_kind,
)
from hilum.runs.gc.retention import RetentionPolicy, RunSelection, select_runs
from hilum.runs.gc.source_traces import find_unused_measurements, find_unused_metadata
from hilum.runs.gc.step_folders import IN_A_STEP, StepFolder, list_step_folders
from hilum.runs.planner import index_step
from hilum.runs.registry import NAME
from hilum.store import ObjectInfo, Store

NAMED_COPY = re.compile(rf"names/{NAME.pattern}/([0-9a-f]{{64}}\.safetensors|\.\w+\.draft)")
OTHER_DRAFT = re.compile(r"(sources|measurements/.+)/\.[0-9a-f]{32}\.draft")
TOP_FOLDERS = ("steps", "runs", "names", "sources", "measurements")


@dataclass
class Garbage:
    runs: list[str] = field(default_factory=list)
    retained: dict[str, str] = field(default_factory=dict)
    objects: dict[ObjectInfo, str] = field(default_factory=dict)  # described, in deletion order
    folders: list[str] = field(default_factory=list)  # that may be left empty
    notes: list[str] = field(default_factory=list)
    # The objects again. Those of one stage may go in any order, once the stage before is gone.
    stages: list[list[ObjectInfo]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(info.size for info in self.objects)

    def add(self, what: str, objects: Iterable[ObjectInfo]) -> None:
        self.add_stage(dict.fromkeys(objects, what))

    def add_stage(self, described: dict[ObjectInfo, str]) -> None:
        new = {info: what for info, what in described.items() if info not in self.objects}
        self.objects |= new
        self.stages.append(list(new))


def find_garbage(store: Store, policy: RetentionPolicy) -> Garbage:
    # Runs first: what one that has ended by then wrote is all there when the steps are read.
    choice, results = select_runs(store, list_runs(store), policy), ResultStore(store)
    folders = list_step_folders(results)
    needs = collect_references(choice.kept, results, folders, policy.grace)
    idle = [f for f in folders.values() if f.key not in needs.busy and not f.is_damaged]
    unneeded = {f.key: f for f in idle if f.result and f.key not in needs.steps}

    garbage = Garbage(
        [record.title for record in choice.to_delete], choice.retained, notes=needs.notes
    )
    _add_records(garbage, choice.to_delete, folders)
    _add_results(garbage, unneeded, results)
    _add_leftovers(garbage, store, idle, needs, policy.grace)
    garbage.add("lists of sources' files", find_unused_metadata(store, choice.kept))
    garbage.add("measurements", find_unused_measurements(store, choice.kept))
    garbage.add("unfinished writes", _find_abandoned_writes(store, choice, needs, policy.grace))
    garbage.folders += [folder.key for folder in idle if folder.key not in needs.steps]
    garbage.notes += [
        f"{store.uri_for(folder.key)} stays, as its result.json is damaged."
        for folder in folders.values()
        if folder.is_damaged and folder.result_file not in garbage.objects
    ]
    return garbage


def _add_records(
    garbage: Garbage, records: list[RunRecord], folders: dict[str, StepFolder]
) -> None:
    """Add the runs' files.

    A status goes first, so nothing uses the run. The spec goes last, so it can still be named.
    """
    stages: list[list[ObjectInfo]] = [[], [], [], []]
    for record in records:
        names = {"status.json": 0, DELETED: 2, "spec.json": 3}
        ranks = {record.folder.key(name): rank for name, rank in names.items()}
        for info in record.files:
            stages[ranks.get(info.key, 1)].append(info)
        if (index := folders.get(index_step(record.folder.id).key)) and index.result_file:
            stages[1].append(index.result_file)
        garbage.folders.append(record.folder.key(""))
    for stage in stages:
        garbage.add("run records and logs", stage)


def _add_results(garbage: Garbage, unneeded: dict[str, StepFolder], results: ResultStore) -> None:
    """Add each result before those that it refers to, and before its own files."""
    order = TopologicalSorter({key: list[str]() for key in unneeded})
    for key in unneeded:
        with suppress(DamagedError):  # nothing can follow an unreadable reference
            for target in unneeded.keys() & (find_referenced_steps(results, results[key]) - {key}):
                order.add(target, key)
    order.prepare()
    while keys := order.get_ready():
        described = [(unneeded[key].published, f"{parse_step_kind(key)} results") for key in keys]
        for part in (slice(1), slice(1, -1), slice(-1, None)):  # results, files, lists of files
            garbage.add_stage({info: what for own, what in described for info in own[part]})
        order.done(*keys)


def _add_leftovers(
    garbage: Garbage, store: Store, idle: list[StepFolder], needs: References, grace: timedelta
) -> None:
    over = [folder for folder in idle if folder.result or folder.key not in needs.steps]
    garbage.add("stale checkpoints", (info for folder in over for info in folder.checkpoints))

    dead = [
        (folder, attempt)
        for folder in idle
        for attempt in folder.other_attempts
        # Where a result is lost, an attempt may hold the only copy of its files.
        if not needs.relied_on & {attempt.prefix, None if folder.result else folder.key}
    ]
    absent = [key for f, a in dead for key in map(a.key, a.sha256) if key not in f.objects]
    uploads = [info for info in store.unfinished("steps", absent) if info.upload]
    abandoned, files, lists = [], [], []
    for folder, attempt in dead:
        keys = set(map(attempt.key, attempt.sha256))
        begun = [info for info in uploads if info.key in keys]
        objects = folder.list_attempt_objects(attempt)
        if all(_is_older(info, grace) for info in begun + objects):
            abandoned += begun
            files += objects[:-1]
            lists += objects[-1:]
            garbage.folders.append(attempt.prefix)
    garbage.add("unfinished writes", abandoned)
    for stage in (files, lists):  # a list goes last, as only it leads to the others
        garbage.add("files of attempts that count for nothing", stage)


def _find_abandoned_writes(
    store: Store, choice: RunSelection, needs: References, grace: timedelta
) -> Iterator[ObjectInfo]:
    active = {record.title for record in choice.kept if record.may_be_active(grace)}
    for info in (info for top in TOP_FOLDERS for info in store.unfinished(top)):
        if step := IN_A_STEP.fullmatch(info.key):
            is_stray = not info.upload and step["step"] not in needs.busy
        elif run := re.match(f"{RUN_FOLDER}/", info.key):
            is_stray = not info.upload and f"{run['name']}/{run['id']}" not in active
        else:
            is_stray = bool(NAMED_COPY.fullmatch(info.key) or OTHER_DRAFT.fullmatch(info.key))
        if is_stray and _is_older(info, grace):
            yield info


def _is_older(info: ObjectInfo, age: timedelta) -> bool:
    return datetime.now(UTC) - info.written >= age
