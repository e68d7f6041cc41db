"""Synchronous data-parallel training, with validation, checkpoints and an orderly stop."""

import math
import time
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from itertools import islice
from typing import Any, Protocol

import torch
from numpy.random import SeedSequence
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import Dataset

from hilum.errors import StoppedError
from hilum.spec.resources import Resources
from hilum.spec.training import TrainingSpec
from hilum.telemetry import log, log_progress
from hilum.training.batches import Batch, load_micro_batches
from hilum.training.checkpoints import CheckpointSink, TrainingState, copy_weights
from hilum.training.devices import compute_dtype, move_to_device
from hilum.training.history import LossRecord
from hilum.training.optimisers import learning_rate, make_optimiser
from hilum.training.overflow import DivergenceCheck, are_finite
from hilum.training.pace import Forecast, ThroughputMeter
from hilum.training.stopwatch import Stopwatch
from hilum.training.world import World

STEPS_PER_RECORD = 25


class Objective(Protocol):
    """What the training loop needs of a task: its network, loss, samples and validation."""

    @property
    def network(self) -> nn.Module:
        """The network whose weights are saved."""

    @property
    def loss(self) -> nn.Module:
        """A module around `network` that turns a batch into named losses, as sample means."""

    @property
    def extra_state(self) -> dict[str, Any]:
        """JSON values that must survive a restart."""

    def samples(self) -> Dataset[Batch]:
        """Return a dataset that takes any index, and gives one sample for it within an epoch."""

    def validate(self, world: World) -> float:
        """Return a score on the validation patients; higher is better."""

    def prepare_epoch(self, world: World, epoch: int) -> None:
        """Prepare the next epoch. `epoch` is the number of those that are done."""


class Trainer:
    def __init__(
        self,
        objective: Objective,
        spec: TrainingSpec,
        peak_rate: float,
        resources: Resources,
        world: World,
        sink: CheckpointSink,
    ) -> None:
        self.objective, self.spec, self.peak_rate = objective, spec, peak_rate
        self.resources, self.world, self.sink = resources, world, sink
        self.dtype = compute_dtype(world.device, spec.precision)
        self.loss = DistributedDataParallel(move_to_device(objective.loss, world.device))
        optimiser = make_optimiser(objective.network, spec)
        scaler = torch.GradScaler(world.device.type, enabled=self.dtype == torch.float16)
        self.state = TrainingState(objective.network, optimiser, scaler, objective.extra_state)
        self.stopwatch = Stopwatch()
        self._forecast = Forecast(0)
        self._saved_at = time.monotonic()

    def run(self) -> TrainingState:
        """Train until the end, an early stop or a divergence. A signal raises StoppedError."""
        with warnings.catch_warnings():
            # A 1×1×1 kernel is the same in either layout, but torch warns of the mismatch.
            warnings.filterwarnings("ignore", "Grad strides do not match")
            self._resume()
            self._forecast = Forecast(self.state.history.step)
            if self.world.is_leader:
                interval_s = self.resources.checkpoint_interval_s
                log.info("training begins", checkpoint_interval_s=interval_s)
            try:
                self._run_epochs()
            finally:
                self.sink.wait()
        return self.state

    def accumulate_gradients(self, batches: Iterable[Batch]) -> dict[str, Tensor]:
        """Leave the gradient of the global batch in the weights; return this process's losses."""
        count, device = self.resources.gradient_accumulation, self.world.device
        totals: dict[str, Tensor] = {}
        for number, batch in enumerate(batches, 1):
            on_device = {key: value.to(device, non_blocking=True) for key, value in batch.items()}
            with nullcontext() if number == count else self.loss.no_sync():
                with torch.autocast(device.type, self.dtype, enabled=self.dtype != torch.float32):
                    parts = self.loss(on_device)
                self.state.scaler.scale(torch.stack([*parts.values()]).sum() / count).backward()
            totals = {name: totals.get(name, 0) + parts[name].detach() / count for name in parts}
        return totals

    def _run_epochs(self) -> None:
        history = self.state.history
        for epoch in range(len(history.validation_scores) + 1, self.spec.epochs + 1):
            if self.spec.patience and history.epochs_since_best >= self.spec.patience:
                log.info("stopped early", best_epoch=history.best_epoch)
                return
            with self.stopwatch.timing("steps", lambda: history.step):
                self._train(range(history.step, epoch * self.spec.steps_per_epoch))
            if history.diverged:
                log.warning("diverged", at_step=history.step, learning_rate=self.peak_rate)
                return
            with self.stopwatch.timing("epochs", lambda: len(history.validation_scores)):
                self._finish_epoch(epoch)

    def _resume(self) -> None:
        latest = self.sink.latest() if self.world.is_leader else None
        if checkpoint := self.world.broadcast_bytes(0, latest or b""):
            if self.world.size > 2:
                self._warm_up_ddp()
            self.state.restore(checkpoint)
            log.info("resumed", at_step=self.state.history.step)

    def _warm_up_ddp(self) -> None:
        """Run a throwaway step, after which DDP regroups gradients and sums round differently."""
        self.loss.train()
        self.accumulate_gradients(
            load_micro_batches(
                self.objective.samples(), range(1), self.spec.batch_size, self.resources, self.world
            )
        )
        self.state.optimiser.zero_grad()

    def _seed(self, *moment: int) -> None:
        """Seed torch from the step, so that dropout repeats without saving any generator."""
        seed = int(SeedSequence([self.spec.seed, self.world.rank, *moment]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.world.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _train(self, steps: range) -> None:
        self.loss.train()
        torch.backends.cudnn.benchmark = True  # all batches have one shape, so tuning pays
        divergence = DivergenceCheck(self.objective.network, self.state.scaler)
        history, samples = self.state.history, self.objective.samples()
        pace = ThroughputMeter()
        unrecorded = []
        batches = pace.timing(
            load_micro_batches(samples, steps, self.spec.batch_size, self.resources, self.world)
        )
        for step in steps:
            self._seed(step)
            batch = islice(batches, self.resources.gradient_accumulation)
            unrecorded.append(self.accumulate_gradients(batch))
            self._step_optimiser(learning_rate(step, self.peak_rate, self.spec))
            history.step = step + 1

            overdue = time.monotonic() - self._saved_at > self.resources.checkpoint_interval_s
            stopping, overdue = self.world.any(self.world.signalled, overdue)
            saving = stopping or overdue or history.step == steps.stop
            if saving or history.step % STEPS_PER_RECORD == 0:
                self._record(unrecorded, pace, divergence)
                unrecorded = []
            elif self.world.is_leader and self._forecast.is_due:
                self._report_between_records(unrecorded, divergence)
            if history.diverged:
                return
            if saving:
                self._save()
            if stopping:
                raise StoppedError(f"Stopped at step {history.step}.")

    def _step_optimiser(self, rate: float) -> None:
        optimiser, scaler = self.state.optimiser, self.state.scaler
        optimiser.param_groups[0]["lr"] = rate
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(self.objective.network.parameters(), self.spec.max_gradient_norm)
        scaler.step(optimiser)
        scaler.update()
        optimiser.zero_grad()

    def _record(
        self, losses: list[dict[str, Tensor]], pace: ThroughputMeter, divergence: DivergenceCheck
    ) -> None:
        history = self.state.history
        means = self.world.mean(divergence.average(_stack_losses(losses)))
        history.diverged = self.world.any(divergence.has_diverged(means))[0]
        if not history.diverged and are_finite([means]):
            parts = dict(zip(losses[0], means.tolist(), strict=True))
            history.losses.append(LossRecord(step=history.step, parts=parts))
            if self.world.is_leader:
                self._report(parts, pace.lap(len(losses) * self.spec.batch_size))

    def _report(self, parts: dict[str, float], figures: dict[str, float]) -> None:
        figures["learning_rate"] = self.state.optimiser.param_groups[0]["lr"]
        if self.world.device.type == "cuda":
            figures["gpu_memory_bytes"] = torch.cuda.max_memory_allocated()
        fields: dict[str, Any] = self._lap(sum(parts.values())) | {"parts": parts, **figures}
        log_progress("training", **fields)

    def _report_between_records(
        self, losses: list[dict[str, Tensor]], divergence: DivergenceCheck
    ) -> None:
        """Report this process's own loss. The clock decides when, so it must change no state."""
        if math.isfinite(loss := divergence.average(_stack_losses(losses)).sum().item()):
            log.info("still training", **self._lap(loss))

    def _lap(self, loss: float) -> dict[str, Any]:
        """Return how far the training has come, as the fields of an event."""
        done, scores = self.state.history.step, self.state.history.validation_scores
        total, epochs = self.spec.total_steps, self.spec.epochs
        self._forecast.lap(done)
        return {
            "done": done,
            "total": total,
            "epoch": len(scores) + 1,
            "epochs": epochs,
            "loss": loss,
            "score": scores[-1] if scores else None,
            "samples_per_s": self.spec.batch_size / self._forecast.step_s,
            "seconds_left": round(
                self._forecast.estimate_seconds(total - done, epochs - len(scores))
            ),
        }

    def _finish_epoch(self, epoch: int) -> None:
        self._seed(self.state.history.step, epoch)
        self.world.broadcast_buffers(self.objective.network)
        torch.backends.cudnn.benchmark = False  # it would tune again for each size of scan
        device = self.world.device
        mixed = device.type == "cuda" and self.dtype != torch.float32
        # The cache would keep the weights of each copy that is made of the network.
        with torch.autocast(device.type, self.dtype, enabled=mixed, cache_enabled=False):
            score = self.objective.validate(self.world)
            if epoch < self.spec.epochs:
                self.objective.prepare_epoch(self.world, epoch)
        self.state.history.validation_scores.append(score)
        if self.state.history.best_epoch == epoch:
            self.state.best_weights = copy_weights(self.objective.network)
        if self.world.is_leader:
            log.info("validated", epoch=epoch, score=score)
        self._save()
        self._forecast.end_validation()

    def _save(self) -> None:
        if self.world.is_leader:
            self.sink.save_soon(self.state.to_bytes(), self.state.history.step)
        self._saved_at = time.monotonic()


def _stack_losses(losses: list[dict[str, Tensor]]) -> Tensor:
    """Stack the losses of several steps as (step, part)."""
    return torch.stack([torch.stack([*parts.values()]) for parts in losses])
