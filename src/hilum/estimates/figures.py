"""What the rest of a plan will take. Every figure is scaled from something measured."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from statistics import median

from pydantic import BaseModel

from hilum.datasets.manifest import Manifest
from hilum.errors import list_few, pluralise
from hilum.estimates.space import ScanSpace
from hilum.pipeline.step import Step
from hilum.spec.run import RunSpec
from hilum.store import Store
from hilum.training.stopwatch import Timing
from hilum.worker.measurements import Measurement, load_measurements
from hilum.worker.workloads import (
    CACHED_BY_SCAN,
    Workload,
    compute_workload,
    is_measured_by_sampling,
)

HOUR_S = 3600
CHECKPOINTS_KEPT = 2
MODELS_IN_A_CHECKPOINT = {"sgd": 3, "adamw": 4}  # the weights, the best weights and the moments


class StepEstimate(BaseModel):
    """The time and space of one step. A figure is None if no similar step has run."""

    hours: float | None = None  # of GPUs if the step has any, and otherwise of cores
    store_bytes: int | None = None
    scratch_bytes: int | None = None
    basis: str | None = None


class Total(BaseModel):
    value: float | None  # of the steps that have a figure; None if there are only others
    unknown: list[str]  # the others

    @classmethod
    def of(cls, figures: Mapping[str, float | None], join: Callable[..., float] = sum) -> "Total":
        known = [figure for figure in figures.values() if figure is not None]
        unknown = [name for name, figure in figures.items() if figure is None]
        return cls(value=None if unknown and not known else join([0, *known]), unknown=unknown)


class RunEstimate(BaseModel):
    gpu_hours: Total
    cpu_hours: Total  # of the steps that have no GPU
    store_bytes: Total  # that the run adds for good
    checkpoint_bytes: Total  # more, while its trainings run
    scratch_bytes: Total  # of the pod that needs most
    steps: dict[str, StepEstimate]


def estimate_run(
    spec: RunSpec, steps: list[Step], manifest: Manifest, store: Store, space: ScanSpace | None
) -> RunEstimate:
    measured, each = cache(partial(load_measurements, store)), {}
    for step in steps:
        if is_measured_by_sampling(step):
            one = _estimate_preprocessing(space) if space else StepEstimate()
        else:
            workload = compute_workload(spec, step, manifest)
            one = _scale_measurements(
                spec, step, workload, _find_closest(spec, step, measured(workload.profile_key))
            )
        if space:
            one.scratch_bytes = round(space.scratch_bytes(spec, step, manifest, store))
            if step.kind == "mask":  # it stores each scan again
                one.store_bytes = round(sum(space.sizes_bytes.values()))
        each[step.name] = one

    models = {step.name: each[step.name].store_bytes for step in steps if step.kind == "train"}
    copies = CHECKPOINTS_KEPT * MODELS_IN_A_CHECKPOINT[spec.training.optimiser]
    at_once = spec.resources.max_parallel_steps
    return RunEstimate(
        gpu_hours=Total.of({step.name: each[step.name].hours for step in steps if step.gpus}),
        cpu_hours=Total.of({step.name: each[step.name].hours for step in steps if not step.gpus}),
        store_bytes=Total.of({name: one.store_bytes for name, one in each.items()}),
        checkpoint_bytes=Total.of(models, lambda sizes: copies * sum(sorted(sizes)[-at_once:])),
        scratch_bytes=Total.of({name: one.scratch_bytes for name, one in each.items()}, max),
        steps=each,
    )


def _estimate_preprocessing(space: ScanSpace) -> StepEstimate:
    tried = f"{space.tried} of the {pluralise(len(space.new), 'new scan')}, prepared just now"
    return StepEstimate(
        hours=len(space.new) * space.cpu_seconds / HOUR_S,
        store_bytes=round(space.total_bytes(space.new)),
        basis=tried if space.new else "every scan is prepared already",
    )


def _find_closest(spec: RunSpec, step: Step, measurements: list[Measurement]) -> list[Measurement]:
    """Narrow the measurements by each preference in turn, unless none of them meets it."""
    preferences: list[Callable[[Measurement], bool]] = [
        lambda one: one.sources == spec.data.source_uris,
        lambda one: (
            one.hardware == measurements[0].hardware
        ),  # the newest, as the next is not known
        lambda one: one.processes == step.processes * step.nodes,
        lambda one: one.batch_size == spec.training.batch_size,
    ]
    for is_preferred in preferences:
        measurements = [one for one in measurements if is_preferred(one)] or measurements
    return measurements


def _scale_measurements(
    spec: RunSpec, step: Step, workload: Workload, similar: list[Measurement]
) -> StepEstimate:
    if not similar:
        return StepEstimate()

    seconds = (
        step.processes * step.pods * median(_compute_spent_s(step, one.fixed) for one in similar)
    )
    paces = {name: _estimate_unit_seconds(name, step, similar) for name in workload.amounts}
    seconds += sum(workload.amounts[name] * (pace or 0) for name, pace in paces.items())
    sizes = [one.stored_bytes for one in similar if one.stored_bytes is not None]
    units = workload.amounts[workload.output_grows_with] if workload.output_grows_with else 1
    return StepEstimate(
        hours=None if None in paces.values() else seconds / HOUR_S,
        store_bytes=round(units * median(sizes)) if sizes else None,
        basis=_describe_basis(spec, step, similar),
    )


def _estimate_unit_seconds(unit: str, step: Step, similar: list[Measurement]) -> float | None:
    done = [
        (one.processes * _compute_spent_s(step, timing), timing.amount)
        for one in similar
        if (timing := one.work.get(unit)) and timing.amount
    ]
    if not done:
        return None
    if step.kind in CACHED_BY_SCAN:  # where it went faster, some scans were cached
        return max(seconds / amount for seconds, amount in done)
    return sum(seconds for seconds, _ in done) / sum(amount for _, amount in done)


def _compute_spent_s(step: Step, timing: Timing) -> float:
    return timing.seconds if step.gpus else timing.cpu_seconds


def _describe_basis(spec: RunSpec, step: Step, similar: list[Measurement]) -> str:
    first = similar[0]
    runs = list_few(list(dict.fromkeys(one.run.partition("/")[0] for one in similar)))
    words = [f"{pluralise(len(similar), 'similar step')} in {runs}", f"on {first.hardware}"]
    if first.sources != spec.data.source_uris:
        words.append("with another source")
    if step.kind == "train":
        if first.processes != step.processes * step.nodes:
            words.append(f"with {pluralise(first.processes, 'process', 'processes')}")
        if first.batch_size != spec.training.batch_size:
            words.append(f"with batches of {first.batch_size}")
    return ", ".join(words)
