"""The steps that kept runs need. If that cannot be known, nothing may be deleted."""

import json
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import timedelta

from pydantic import ValidationError

from hilum.datasets.manifest import RECORDS_FILE
from hilum.errors import HilumError
from hilum.pipeline.results import DamagedError, ResultStore, StepResult
from hilum.runs.catalogue import RunRecord
from hilum.runs.planner import index_step, make_plan

MENTION = re.compile(r"(?P<step>steps/[a-z]+/[0-9a-f]{32})(/[0-9a-f]{12})?")
# Steps that cache their work scan by scan, and the kind of result that holds one scan.
PER_SCAN = {"preprocess": "prepare", "mask": "mask", "predict": "predict", "measure": "measure"}


@dataclass
class References:
    steps: set[str] = field(default_factory=set)  # whose results stay, or else their checkpoints
    busy: set[str] = field(default_factory=set)  # steps that a run may be writing to
    relied_on: set[str] = field(default_factory=set)  # steps and attempts that something points at
    notes: list[str] = field(default_factory=list)


def parse_step_kind(step: str) -> str:
    return step.split("/")[1]


def find_referenced_steps(results: ResultStore, result: StepResult) -> set[str]:
    """Return the steps and attempts that a result's summary or its list of scans names."""
    text = json.dumps(result.summary)
    if RECORDS_FILE in result.files.sha256:
        text += results.read(result.files.key(RECORDS_FILE)).decode()
    return _find_mentions(text)


def collect_references(
    kept: list[RunRecord], results: ResultStore, stored: Collection[str], grace: timedelta
) -> References:
    """Collect what the kept runs refer to. `stored` are the steps that have a folder."""
    needs, followed = References(), set[str]()
    for record in kept:
        is_active = record.may_be_active(grace)
        try:
            steps, unfinished = _list_run_steps(record, results, is_active)
            # Which scans' results such a step will reuse is known only once it has listed them.
            if kinds := {PER_SCAN.get(parse_step_kind(step)) for step in unfinished} - {None}:
                steps |= {step for step in stored if parse_step_kind(step) in {*kinds, "pack"}}
                needs.notes.append(
                    f"Results for single scans stay, as {record.title} may yet use any of them."
                )
            _follow_references(steps, results, needs, followed)
        except (HilumError, OSError, ValidationError) as error:
            raise _make_blocking_run_error(record, error) from None
        if is_active:
            needs.busy |= steps
        if record.status:
            needs.relied_on |= {step.key for step in record.status.steps if step.state == "Done"}
    return needs


class _NotPlannedError(HilumError):
    pass


def _list_run_steps(
    record: RunRecord, results: ResultStore, is_active: bool
) -> tuple[set[str], set[str]]:
    """Return the steps that the run has used or may use, and its planned ones with no result."""
    if record.damage or not record.run:
        raise HilumError(str(record.damage))
    index, known = index_step(record.folder.id).key, record.status.steps if record.status else []
    if not (indexed := results.find(index)):
        if any(step.state == "Done" for step in known):
            raise HilumError(f"{results.store.uri_for(index)}/result.json is missing.")
        if is_active:
            raise _NotPlannedError("It has not listed its steps yet.")

    plan = make_plan(record.run, record.folder.id, results.summary)
    # The index also names steps that the plan takes up later, and the spec may name a model's file.
    texts = [json.dumps(indexed.summary if indexed else None), record.run.model_dump_json()]
    steps = {step.key for step in plan.steps} | {step.key for step in known}
    steps |= {match["step"] for text in texts for match in MENTION.finditer(text)}
    return steps, {step.key for step in plan.remaining if is_active or not plan.refusal}


def _follow_references(
    steps: Iterable[str], results: ResultStore, needs: References, followed: set[str]
) -> None:
    """Add the steps, and all that their results refer to, to `needs`.

    A step with no result does not count as followed: it may have one by the next call.
    """
    waiting = list(steps)
    while waiting:
        if (step := waiting.pop()) in followed:
            continue
        needs.steps.add(step)
        try:
            result = results.find(step)
        except DamagedError:  # one scan's, since the plan's own were read. It points at nothing.
            continue
        if result and parse_step_kind(step) != "index":
            followed.add(step)
            targets = find_referenced_steps(results, result)
            needs.relied_on |= targets
            referred = {target for target in targets if target.count("/") == 2}
            needs.steps |= referred
            if RECORDS_FILE not in result.files.sha256:  # a scan's own result points at nothing
                waiting += referred


def _find_mentions(text: str) -> set[str]:
    return {key for match in MENTION.finditer(text) for key in (match["step"], match[0])}


def _make_blocking_run_error(record: RunRecord, error: Exception) -> HilumError:
    cause = "Its plan is from a newer Hilum." if isinstance(error, ValidationError) else error
    advice = (
        "Try again when it has. If it is gone for good"
        if isinstance(error, _NotPlannedError)
        else "If it cannot be mended and is not running"
    )
    return HilumError(
        f"Nothing can be removed, since what {record.title} needs is not known. {cause} "
        f"{advice}, delete it with `hilum gc {record.title} --force`."
    )
