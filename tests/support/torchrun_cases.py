"""What tests/training runs under torchrun: CASE OUT [ARGUMENT]."""

import json
import sys
from pathlib import Path

import safetensors.torch
import torch

from hilum.detection.task import DetectionTask
from hilum.errors import StoppedError
from hilum.spec.detection import Sampling
from hilum.spec.resources import Resources
from hilum.spec.training import Training
from hilum.training.batches import passes
from hilum.training.checkpoints import copy_weights
from hilum.training.loop import Trainer
from hilum.training.world import join_world
from tests.support.scans import TINY, labelled_scans


class MemorySink:
    def __init__(self):
        self.saved = []

    def save(self, checkpoint):
        self.saved.append(checkpoint)

    def latest(self):
        return self.saved[-1] if self.saved else None


def make_trainer(world, sink, **resources):
    scans, sampling = labelled_scans(4), Sampling(patch_voxels=[24, 24, 24])
    task = DetectionTask(TINY, sampling, scans[:3], scans[3:], seed=0, tile_megavoxels=9)
    spec = Training(epochs=3, steps_per_epoch=4, batch_size=8, warmup_steps=2)
    resources = Resources(device="cpu", loader_workers=0, **resources)
    return Trainer(task, spec, 0.01, resources, world, sink)


def gradients(world, out, accumulation):
    trainer = make_trainer(world, MemorySink(), gradient_accumulation=int(accumulation))
    trainer.loss.eval()  # batch norm would use each process's own statistics
    trainer.accumulate_gradients(
        passes(trainer.task.samples(), range(3, 4), 8, trainer.resources, world)
    )
    if world.is_leader:
        named = trainer.task.network.named_parameters()
        safetensors.torch.save_file({name: weight.grad.contiguous() for name, weight in named}, out)


def resumption(world, out):
    """Train straight through, and again with a signal to the last process alone at step 6."""
    straight = make_trainer(world, MemorySink()).run()

    sink = MemorySink()
    first = make_trainer(world, sink)

    def signal_at_step_six(*_):
        world.signalled = first.state.history.step == 5 and world.rank == world.size - 1

    first.task.loss.register_forward_hook(signal_at_step_six)
    try:
        first.run()
    except StoppedError:
        world.signalled = False
    second, steps = make_trainer(world, sink), []
    second.task.loss.register_forward_hook(lambda *_: steps.append(1))
    resumed = second.run()

    timed = MemorySink()
    make_trainer(world, timed, checkpoint_interval_s=1e-9).run()
    if world.is_leader:
        a, b = copy_weights(straight.network), copy_weights(resumed.network)
        facts = {
            "steps_after_resuming": len(steps),
            "same_weights": all(torch.equal(a[name], b[name]) for name in a),
            "same_scores": straight.history.validation_scores == resumed.history.validation_scores,
            "mined_scans": sorted(resumed.task_memory),
            "timed_checkpoints": len(timed.saved),
        }
        Path(out).write_text(json.dumps(facts))


if __name__ == "__main__":
    with join_world("cpu") as world:
        globals()[sys.argv[1]](world, *sys.argv[2:])
