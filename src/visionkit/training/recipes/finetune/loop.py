"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from visionkit.base.process_group import ProcessGroup
from visionkit.base.progress import progress_bar
from visionkit.metrics.history import Epoch, History
from visionkit.models.tracing import arrays_of
from visionkit.runtime.onnx_model import Weights
from visionkit.training.callbacks import Step, best_epoch
from visionkit.training.context import FitContext
from visionkit.training.recipes.finetune.batches import Indices
from visionkit.training.recipes.finetune.optimization import Optimization
from visionkit.training.recipes.finetune.randomness import random_state_kept, reseed
from visionkit.training.recipes.finetune.split import Split, mixed_precision
from visionkit.transforms.batches import draw

_STEPS_BETWEEN_REPORTS = 20
# Of the time left, this share is kept for calibrating, reporting and saving.
_CLOSING_SHARE, _CLOSING_SECONDS = 0.05, 1.0


@dataclass(frozen=True)
class Progress:
    """Where training stands after an epoch. With the optimiser's state, it is all that resuming needs."""

    history: History
    last: Weights
    best: Weights

    @property
    def step(self) -> int:
        return self.history.epochs[-1].step if self.history.epochs else 0


class _Answers(NamedTuple):
    summed_loss: Tensor
    logits: Tensor
    labels: Tensor


class Loop:
    """Trains `trained`, which is `module` or the part of it that follows the frozen layers."""

    def __init__(
        self,
        context: FitContext,
        optimization: Optimization,
        module: nn.Module,
        trained: nn.Module,
        train: Split,
        val: Split,
    ) -> None:
        self._context, self._optimization, self._module, self._trained = context, optimization, module, trained
        self._train, self._val = train, val
        self._callbacks = context.settings.callbacks if context.processes.is_rank_zero else ()
        self._left_at_start = context.seconds_left()
        stopping = context.settings.early_stopping
        self.monitor = stopping.monitor if stopping else "val_loss" if len(val) else "loss"
        self.diverged = False

    def run(self, progress: Progress, keep: Callable[[Progress], None]) -> Progress:
        """Go on from `progress`, handing each finished epoch to `keep`. Returns the last good state."""
        stopping = self._context.settings.early_stopping
        with progress_bar("Training", self._optimization.steps, "steps") as self._bar:
            self._bar.update(progress.step)
            while progress.step < self._optimization.steps:
                if progress.step and (self._time_used() >= 1 or (stopping and stopping.stops(progress.history))):
                    break
                history = self._epoch(progress)
                weights = arrays_of(self._module)
                if history is None or not all(np.isfinite(array).all() for array in weights.values()):
                    self.diverged = True
                    break
                is_best = best_epoch(history, self.monitor) == len(history.epochs)
                progress = Progress(history, weights, weights if is_best else progress.best)
                keep(progress)
                for callback in self._callbacks:
                    callback.on_epoch(history.epochs[-1])
        return progress

    def _step(self, batch: Indices, draws: Tensor) -> _Answers:
        """Learn from one batch. Returns this process's part, with no wait for the device."""
        train, optimizer, scaler = self._train, self._optimization.optimizer, self._optimization.scaler
        mine = train.processes.share(len(batch))
        inputs = train.batches(batch[mine], draws[mine])
        labels = torch.from_numpy(train.labels[batch[mine]]).to(train.device)
        with mixed_precision(train.device):
            logits = self._trained(inputs)
        loss = self._optimization.loss(logits.float(), labels, training=True)
        optimizer.zero_grad()
        scaler.scale(loss * (len(labels) / len(batch))).backward()
        _all_reduce(train.processes, [each.grad for each in self._module.parameters() if each.grad is not None])
        scaler.step(optimizer)
        scaler.update()
        return _Answers(loss.detach() * len(labels), logits.detach().float(), labels)

    def _sums(self, answers: list[_Answers]) -> NDArray[np.float64]:
        """Of loss, right answers and pictures, over all processes."""
        losses, logits, labels = zip(*answers, strict=True)
        correct = self._context.task.correct(torch.cat(logits).cpu().numpy(), torch.cat(labels).cpu().numpy())
        mine = [float(torch.stack(losses).sum()), float(correct.sum()), len(correct)]
        return np.array(self._context.processes.gather(mine)).sum(axis=0)  # type: ignore[no-any-return]

    def _epoch(self, progress: Progress) -> History | None:
        """The history with one more epoch, or None if the loss stopped being finite."""
        started, history, step = time.monotonic(), progress.history, progress.step
        number, processes = len(history.epochs) + 1, self._context.processes
        # Each epoch has random state of its own, so resuming has none to restore.
        rng = reseed(self._context.settings.seed, number, processes.rank)
        _start_training(self._trained)
        batches = list(self._optimization.batches(number, step))
        totals, recent, running = np.zeros(3), [], list(history.running_loss)
        for batch in batches:
            time_used = self._time_used()
            rate = self._optimization.set_rate(
                min(1.0, max((step + 0.5) / self._optimization.steps, time_used)), history
            )
            recent.append(self._step(batch, draw(len(batch), rng)))
            step += 1
            self._bar.update()
            if step % _STEPS_BETWEEN_REPORTS == 0 or batch is batches[-1] or time_used >= 1:
                sums = self._sums(recent)
                if not np.isfinite(sums).all():
                    return None
                totals, recent = totals + sums, []
                running.append((step, float(sums[0] / sums[2])))
                self._report(Step(epoch=number, step=step, loss=running[-1][1]))
            if time_used >= 1:
                break
        _all_reduce(processes, [each for each in self._module.buffers() if each.is_floating_point()], average=True)
        val_loss, val_accuracy = self._validate()
        epoch = Epoch(
            number=number,
            step=step,
            loss=float(totals[0] / totals[2]),
            accuracy=float(totals[1] / totals[2]),
            val_loss=val_loss,
            val_accuracy=val_accuracy,
            learning_rate=rate,
            seconds=time.monotonic() - started,
        )
        history = replace(history, epochs=(*history.epochs, epoch), running_loss=tuple(running))
        return history if math.isfinite(val_loss or 0) else None

    def _validate(self) -> tuple[float | None, float | None]:
        if not len(self._val):
            return None, None
        logits, labels = self._val.answers(self._trained)[0], self._val.labels
        tensors = (torch.from_numpy(each).to(self._val.device) for each in (logits, labels))
        accuracy = self._context.task.correct(logits, labels).mean()
        return float(self._optimization.loss(*tensors, training=False)), float(accuracy)

    def _report(self, step: Step) -> None:
        self._bar.set_postfix_str(f"epoch {step.epoch}, loss {step.loss:.3f}", refresh=False)
        for callback in self._callbacks:
            with random_state_kept(self._train.device):  # A callback's draws must not change dropout's.
                callback.on_step(step)

    def _time_used(self) -> float:
        """The share of the time for training that has gone; 0 without a limit."""
        if math.isinf(self._left_at_start):
            return 0.0
        allowed = self._left_at_start * (1 - _CLOSING_SHARE) - _CLOSING_SECONDS
        return (self._left_at_start - self._context.seconds_left()) / allowed if allowed > 0 else 1.0


def _start_training(module: nn.Module) -> None:
    module.train()
    for layer in module.modules():
        if isinstance(layer, _BatchNorm) and layer.affine and not layer.weight.requires_grad:
            layer.eval()  # A frozen layer keeps its statistics too.


def _all_reduce(processes: ProcessGroup, tensors: list[Tensor], *, average: bool = False) -> None:
    """Sum tensors over the processes, in one exchange."""
    if processes.size > 1 and tensors:
        flat = torch.cat([each.flatten() for each in tensors]) / (processes.size if average else 1)
        processes.all_reduce(flat)
        for each, summed in zip(tensors, flat.split([each.numel() for each in tensors]), strict=True):
            each.copy_(summed.view(each.shape))
