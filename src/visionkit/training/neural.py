"""The stage that trains a torch network, from its first weights to a calibrated classifier."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from visionkit.base.progress import say
from visionkit.base.text import counted
from visionkit.classifier.card import Card
from visionkit.classifier.familiarity import familiarity_from_held_out, sample_for_familiarity
from visionkit.classifier.model import Classifier
from visionkit.errors import DivergedError, ModelError, SettingsError
from visionkit.metrics.calibration import calibrated_loss, fit_temperature, softmax
from visionkit.metrics.history import History
from visionkit.models.network import Weights
from visionkit.models.tracing import Traced, arrays_of, load_arrays
from visionkit.training.checkpoints import Checkpoints
from visionkit.training.controls import best_epoch
from visionkit.training.devices import choose_device
from visionkit.training.job import Job, Outcome
from visionkit.training.loop import Loop, Progress
from visionkit.training.plan import Plan
from visionkit.training.preparing import get_ready
from visionkit.training.randomness import seeded
from visionkit.training.run_folder import CHECKPOINTS
from visionkit.training.subject import make_subject

_MOST_FOR_FAMILIARITY = 1000
_CHECKED_AGAINST_TORCH = 3


def fit_network(job: Job) -> Outcome:
    with seeded(job.settings.seed):
        return _NetworkStage(job).run()


class _NetworkStage:
    def __init__(self, job: Job) -> None:
        self._job, self._device = job, choose_device(job.settings.device)
        self._subject = subject = make_subject(job, self._device)
        self._traced = Traced(subject.module, subject.input_shape, subject.preset)
        subject.module.to(self._device, memory_format=subject.layout)  # type: ignore[call-overload]
        self._ready = get_ready(job, subject, self._device)
        load_arrays(subject.module, job.team.lead(lambda: arrays_of(subject.module)))
        for rule in (job.settings.early_stopping, job.settings.plateau):
            if rule and rule.monitor.startswith("val_") and not len(self._ready.val):
                raise SettingsError(
                    f"{rule.monitor} can't be watched, because no pictures are held out for validation."
                )

    def run(self) -> Outcome:
        job, module, ready = self._job, self._subject.module, self._ready
        plan = Plan(job, module, ready.train.labels, self._device, pretrained=self._subject.pretrained)
        loop = Loop(job, plan, module, ready.trained, ready.train, ready.val)
        first = arrays_of(module)
        length = "up to " * bool(job.settings.early_stopping) + counted(-(-plan.steps // plan.steps_per_epoch), "epoch")
        say(f"Training {self._described} for {length} on {self._device}.")
        progress = self._train(loop, plan, Progress(History(), first, first))
        if loop.diverged:
            raise self._diverged(progress)
        weights, note = progress.last, f"{counted(len(progress.history.epochs), 'epoch')}"
        if job.settings.early_stopping:
            weights, note = progress.best, f"epoch {best_epoch(progress.history, loop.monitor)} of {note}"
        left_to_us = not (job.settings.epochs or job.settings.steps)
        if left_to_us and ready.probed and len(ready.val) and self._val_loss(first) < self._val_loss(weights):
            weights, note = first, "only its last layer fitted, since tuning didn't help"
        return self._finished(weights, progress.history, note)

    def _train(self, loop: Loop, plan: Plan, progress: Progress) -> Progress:
        settings, team = self._job.settings, self._job.team
        if settings.out is None:
            return loop.run(progress, keep=lambda _: None)
        folder = Path(settings.out, CHECKPOINTS)
        checkpoints = Checkpoints(folder, settings.keep_checkpoints, plan.optimizer, self._classifier)
        if settings.resume and (found := team.lead(lambda: checkpoints.read(self._subject.architecture))):
            progress, optimizer_state = found
            load_arrays(self._subject.module, progress.last)
            checkpoints.restore_optimizer(optimizer_state)
            say(f"Resuming after epoch {len(progress.history.epochs)}.")
        return loop.run(progress, keep=lambda reached: team.lead(lambda: checkpoints.write(reached)))

    def _diverged(self, progress: Progress) -> DivergedError:
        good = len(progress.history.epochs)
        kept = f"Epoch {good} is kept, as this error's `model`" if good else "No epoch had finished"
        if good and self._job.settings.out:
            kept += f" and in {Path(self._job.settings.out, CHECKPOINTS, 'last')}"
        error = DivergedError(f"The loss stopped being finite in epoch {good + 1}. {kept}. Try a lower learning rate.")
        load_arrays(self._subject.module, progress.last)
        error.model = self._classifier(progress.last, progress.history) if good else None
        return error

    def _val_loss(self, weights: Weights) -> float:
        load_arrays(self._subject.module, weights)
        return calibrated_loss(self._ready.val.answers(self._ready.trained)[0], self._ready.val.labels)

    @cached_property
    def _described(self) -> str:
        subject = self._subject
        sizes = [(each.numel(), each.requires_grad) for each in subject.module.parameters()]
        share = sum(size for size, trains in sizes if trains) / sum(size for size, _ in sizes)
        part = "" if share == 1 else f"the last {share:.1%} of the weights of "
        start = "pretrained " if subject.pretrained else ""
        return f"{part}{start}{subject.architecture} at {subject.input_shape[1]}×{subject.input_shape[2]} px"

    def _classifier(self, weights: Weights, history: History) -> Classifier:
        subject, dataset = self._subject, self._ready.fitted.dataset
        network, spare = self._traced.with_weights(weights)
        card = Card(
            classes=self._job.classes,
            architecture=subject.architecture,
            provider=subject.provider,
            input_shape=subject.input_shape,
            preset=self._ready.preset,
            decoding=dataset.decoding,
            own_loader=dataset.loader is not None,
            recipe=f"{self._described}, trained on {len(dataset):,} pictures",
            history=history,
        )
        transform = None if card.preset else self._ready.held.dataset.transform
        return Classifier(card=card, network=network, spare=spare, transform=transform, loader=dataset.loader)

    def _finished(self, weights: Weights, history: History, note: str) -> Outcome:
        ready, model = self._ready, self._classifier(weights, history)
        load_arrays(self._subject.module, weights)
        self._subject.module.eval()
        model = replace(model, card=replace(model.card, recipe=f"{model.card.recipe} ({note})"))
        logits = np.empty((0, len(model.classes)))
        if len(ready.val):
            logits, features = ready.val.answers(ready.trained)
            sample = sample_for_familiarity(ready.train.labels, _MOST_FOR_FAMILIARITY)
            trained_on = ready.train.answers(ready.trained, sample)[1]
            familiarity = familiarity_from_held_out(trained_on, ready.train.labels[sample], features)
            card = replace(model.card, temperature=fit_temperature(logits, ready.val.labels))
            model = replace(model, card=card, familiarity=familiarity)
            self._require_agreement(model, logits[:_CHECKED_AGAINST_TORCH])
        how = "These pictures were held out of training, but were used to choose and calibrate the model."
        return self._job.outcome(model, ready.fitted, ready.held, logits, how)

    def _require_agreement(self, model: Classifier, logits: np.ndarray) -> None:
        """Tracing follows one path through a module, which may not be the path that real pictures take."""
        held, indices = self._ready.held, np.arange(len(logits))
        inputs = held.pixels(indices) if model.card.preset else self._ready.val.feed(indices, None).cpu().numpy()
        if np.abs(softmax(model.runner(inputs)["logits"]) - softmax(logits)).max() > 0.2:
            raise ModelError(
                f"The ONNX graph of {model.card.architecture} answers differently from the module. Its forward "
                "must not branch on the pictures' values, or be random in eval mode."
            )
