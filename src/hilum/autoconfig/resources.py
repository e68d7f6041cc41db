"""Fitting a run's processes and pods to the hardware and to the size of its scans."""

import math
from tempfile import TemporaryDirectory

from rich.filesize import decimal

from hilum.autoconfig.choices import Choice
from hilum.autoconfig.fingerprint import Fingerprint
from hilum.autoconfig.hardware import USUAL_GPU_GB, Hardware
from hilum.errors import RefusalError, pluralise
from hilum.estimates.preview import describe_refused
from hilum.estimates.space import ScanSpace
from hilum.spec.run import RunSpec
from hilum.store import open_store
from hilum.task import find_task

CPU_PROCESSES = 2
MOST_SHARDS = 8
GPU_OVERHEAD_GB = 2  # CUDA's context and work space
CPUS_PER_GPU, MEMORY_GIB_PER_GPU = 4, 8
LEAST_MEMORY_GIB = 4
BYTES_PER_VOXEL = 32  # while a scan is prepared: several copies in float32
SCRATCH_HEADROOM, SCRATCH_FOR_CHECKPOINTS_GIB = 1.5, 4
MOST_STREAMING_SCRATCH_GIB = 100


def choose_processes(batch_size: int, samples_per_gpu: float, hardware: Hardware) -> list[Choice]:
    """Split a batch over processes and passes, so that each pass fits into memory."""
    if not hardware.gpus:
        reason = f"The run computes on {hardware}, which the training processes share."
        processes = _find_largest_divisor(batch_size, min(hardware.cores, CPU_PROCESSES))
        return [
            Choice("resources.device", "cpu", reason),
            Choice("resources.processes", processes),
            Choice("resources.loaderWorkers", 0),
            Choice("resources.preprocessShards", min(hardware.cores, MOST_SHARDS)),
        ]

    processes = _find_largest_divisor(batch_size, hardware.gpus)
    reason = f"One process for each GPU, as far as a batch of {batch_size} divides evenly."
    choices = [Choice("resources.device", "gpu", reason), Choice("resources.processes", processes)]
    room = (hardware.gpu_memory_gb - GPU_OVERHEAD_GB) / (USUAL_GPU_GB - GPU_OVERHEAD_GB)
    share = batch_size // processes
    at_once = _find_largest_divisor(share, samples_per_gpu * room)
    if at_once < share:
        reason = (
            f"{hardware.gpu_memory_gb:g} GB hold about {pluralise(at_once, 'sample')} at a time."
        )
        choices.append(Choice("resources.gradientAccumulation", share // at_once, reason))
    return choices


def choose_pod_sizes(spec: RunSpec, data: Fingerprint, hardware: Hardware) -> list[Choice]:
    """Size the pods from a few scans that are prepared as the run will prepare them."""
    with TemporaryDirectory() as empty:
        space, refused = ScanSpace.of(spec, data.manifest, open_store(empty))
    if space is None or (refused and not spec.data.allow_refused):
        raise RefusalError(describe_refused(refused))
    plan, prepared_bytes = find_task(spec.task).plan, round(sum(space.sizes_bytes.values()))
    scratch_gib = math.ceil(SCRATCH_HEADROOM * prepared_bytes / 2**30) + SCRATCH_FOR_CHECKPOINTS_GIB
    if plan.scans_at_once(spec.settings):
        scratch_gib = min(scratch_gib, MOST_STREAMING_SCRATCH_GIB)

    processes = spec.resources.processes
    memory_gib = math.ceil(data.cohort.most_voxels * BYTES_PER_VOXEL / 2**30) + 2
    steps = {
        "preprocess": {"memoryGib": max(memory_gib, LEAST_MEMORY_GIB)},
        "train": {
            "cpus": CPUS_PER_GPU * processes if hardware.gpus else hardware.cores,
            "memoryGib": (MEMORY_GIB_PER_GPU if hardware.gpus else LEAST_MEMORY_GIB) * processes,
            "scratchGib": scratch_gib,
        },
        **{kind: {"scratchGib": scratch_gib} for kind in plan.STEPS_STAGING_A_FOLD},
    }
    reason = (
        "Pods on a cluster. Preprocessing has memory for the largest scan, and training has disk "
        f"for the prepared scans, which take about {decimal(prepared_bytes, precision=0)}."
    )
    return [Choice("resources.steps", steps, reason)]


def _find_largest_divisor(number: int, limit: float) -> int:
    return max(n for n in range(1, number + 1) if number % n == 0 and n <= max(limit, 1))
