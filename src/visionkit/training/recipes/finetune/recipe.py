"""The stage that trains a torch network, from its first weights to a calibrated classifier."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from visionkit.base.progress import say
from visionkit.base.text import counted
from visionkit.classifier.card import Card
from visionkit.classifier.model import Classifier
from visionkit.errors import DivergedError, ModelError, SettingsError
from visionkit.heads.familiarity import familiarity_from_held_out, sample_for_familiarity
from visionkit.metrics.history import History
from visionkit.models.tracing import Traced, arrays_of, load_arrays
from visionkit.runtime.onnx_model import Weights
from visionkit.training.callbacks import best_epoch
from visionkit.training.context import FitContext, FitResult
from visionkit.training.devices import choose_device
from visionkit.training.recipes.finetune.checkpoints import Checkpoints, begun_on
from visionkit.training.recipes.finetune.loop import Loop, Progress
from visionkit.training.recipes.finetune.optimization import Optimization
from visionkit.training.recipes.finetune.randomness import random_state_kept, reseed
from visionkit.training.recipes.finetune.setup import set_up
from visionkit.training.recipes.finetune.trainable import TrainableModel, make_trainable

_MOST_FOR_FAMILIARITY = 1000
_CHECKED_AGAINST_TORCH = 3


class FinetuneRecipe:
    """Train one network step by step, as the settings say."""

    def fit(self, context: FitContext) -> FitResult:
        with random_state_kept():
            reseed(context.settings.seed, 0)
            return _NetworkStage(context).run()


def _as_begun(context: FitContext, device: str) -> tuple[TrainableModel, str]:
    """The network, and the device whose defaults it follows: a resumed run keeps its frozen layers and length."""
    trainable, folder = make_trainable(context, device), context.checkpoints
    if not (folder and context.settings.resume):
        return trainable, device
    begun = context.processes.on_rank_zero(lambda: begun_on(folder, freeze_was_default=context.settings.freeze is None))
    if not begun or begun[0] != trainable.architecture or (begun[1] == "cpu") == (device == "cpu"):
        return trainable, device
    return replace(make_trainable(context, begun[1]), layout=trainable.layout), begun[1]


class _NetworkStage:
    def __init__(self, context: FitContext) -> None:
        self._context, self._device = context, choose_device(context.settings.device)
        trainable, self._planned_for = _as_begun(context, self._device)
        self._trainable = trainable
        self._traced = Traced(trainable.module, trainable.input_shape, trainable.preset)
        trainable.module.to(self._device, memory_format=trainable.layout)  # type: ignore[call-overload]
        self._setup = set_up(context, trainable, self._device)
        load_arrays(trainable.module, context.processes.on_rank_zero(lambda: arrays_of(trainable.module)))
        for rule in (context.settings.early_stopping, context.settings.plateau):
            if rule and rule.monitor.startswith("val_") and not len(self._setup.val):
                raise SettingsError(
                    f"{rule.monitor} can't be watched, because no pictures are held out for validation."
                )

    def run(self) -> FitResult:
        context, module, setup = self._context, self._trainable.module, self._setup
        optimization = Optimization(context, self._trainable, setup.train.labels, self._device, self._planned_for)
        loop = Loop(context, optimization, module, setup.trained, setup.train, setup.val)
        first = arrays_of(module)
        length = "up to " * bool(context.settings.early_stopping) + counted(
            -(-optimization.steps // optimization.steps_per_epoch), "epoch"
        )
        say(f"Training {self._described} for {length} on {self._device}.")
        progress = self._train(loop, optimization, Progress(History(), first, first))
        if loop.diverged:
            raise self._diverged(progress)
        weights, note = progress.last, f"{counted(len(progress.history.epochs), 'epoch')}"
        if context.settings.early_stopping:
            weights, note = progress.best, f"epoch {best_epoch(progress.history, loop.monitor)} of {note}"
        left_to_us = not (context.settings.epochs or context.settings.steps)
        if left_to_us and setup.probed and len(setup.val) and self._val_loss(first) < self._val_loss(weights):
            weights, note = first, "only its last layer fitted, since tuning didn't help"
        return self._finished(weights, progress.history, note)

    def _train(self, loop: Loop, optimization: Optimization, progress: Progress) -> Progress:
        settings, processes = self._context.settings, self._context.processes
        if (folder := self._context.checkpoints) is None:
            return loop.run(progress, keep=lambda _: None)
        checkpoints = Checkpoints(
            folder, settings.keep_checkpoints, self._planned_for, optimization.optimizer, self._classifier
        )
        if settings.resume and (
            found := processes.on_rank_zero(lambda: checkpoints.read(self._trainable.architecture))
        ):
            progress, optimizer_state = found
            load_arrays(self._trainable.module, progress.last)
            checkpoints.restore_optimizer(optimizer_state)
            say(f"Resuming after epoch {len(progress.history.epochs)}.")
        return loop.run(progress, keep=lambda reached: processes.on_rank_zero(lambda: checkpoints.write(reached)))

    def _diverged(self, progress: Progress) -> DivergedError:
        good = len(progress.history.epochs)
        kept = f"Epoch {good} is kept, as this error's `model`" if good else "No epoch had finished"
        if good and self._context.checkpoints:
            kept += f" and in {self._context.checkpoints / 'last'}"
        error = DivergedError(f"The loss stopped being finite in epoch {good + 1}. {kept}. Try a lower learning rate.")
        load_arrays(self._trainable.module, progress.last)
        error.model = self._classifier(progress.last, progress.history) if good else None
        return error

    def _val_loss(self, weights: Weights) -> float:
        load_arrays(self._trainable.module, weights)
        val = self._setup.val
        return float(self._context.task.calibrated_losses(val.answers(self._setup.trained)[0], val.labels).mean())

    @cached_property
    def _seen(self) -> Weights:
        return self._context.seen(self._setup.fitted, self._setup.held)

    @cached_property
    def _described(self) -> str:
        trainable = self._trainable
        sizes = [(each.numel(), each.requires_grad) for each in trainable.module.parameters()]
        share = sum(size for size, trains in sizes if trains) / sum(size for size, _ in sizes)
        part = "" if share == 1 else f"the last {share:.1%} of the weights of "
        start = "pretrained " if trainable.pretrained else ""
        return f"{part}{start}{trainable.architecture} at {trainable.input_shape[1]}×{trainable.input_shape[2]} px"

    def _classifier(self, weights: Weights, history: History) -> Classifier:
        trainable, dataset = self._trainable, self._setup.fitted.dataset
        network, training_weights = self._traced.with_weights(weights)
        card = Card(
            classes=self._context.classes,
            architecture=trainable.architecture,
            provider=trainable.provider,
            input_shape=trainable.input_shape,
            preset=self._setup.preset,
            decoding=dataset.decoding,
            own_loader=dataset.loader is not None,
            recipe=f"{self._described}, trained on {len(dataset):,} pictures",
            history=history,
        )
        transform = None if card.preset else self._setup.held.dataset.transform
        return Classifier(
            card=self._context.card(card),
            network=network,
            training_weights=training_weights,
            seen=self._seen,
            transform=transform,
            loader=dataset.loader,
        )

    def _finished(self, weights: Weights, history: History, note: str) -> FitResult:
        setup, model = self._setup, self._classifier(weights, history)
        load_arrays(self._trainable.module, weights)
        self._trainable.module.eval()
        model = replace(model, card=replace(model.card, recipe=f"{model.card.recipe} ({note})"))
        logits = np.empty((0, len(model.classes)))
        if len(setup.val):
            logits, features = setup.val.answers(setup.trained)
            strata = self._context.task.strata(setup.train.labels)
            sample = sample_for_familiarity(strata, _MOST_FOR_FAMILIARITY)
            trained_on = setup.train.answers(setup.trained, sample)[1]
            familiarity = familiarity_from_held_out(trained_on, strata[sample], features)
            card = replace(model.card, temperature=self._context.task.fit_temperature(logits, setup.val.labels))
            model = replace(model, card=card, familiarity=familiarity)
            self._require_agreement(model, logits[:_CHECKED_AGAINST_TORCH])
        how = "These pictures were held out of training, but were used to choose and calibrate the model."
        return self._context.scored(model, setup.fitted, setup.held, logits, how)

    def _require_agreement(self, model: Classifier, logits: np.ndarray) -> None:
        """Tracing follows one path through a module, which may not be the path that real pictures take."""
        held, indices = self._setup.held, np.arange(len(logits))
        inputs = held.pixels(indices) if model.card.preset else self._setup.val.batches(indices, None).cpu().numpy()
        of_graph, of_module = map(model.card.task.probabilities, (model.runtime(inputs)["logits"], logits))
        if np.abs(of_graph - of_module).max() > 0.2:
            raise ModelError(
                f"The ONNX graph of {model.card.architecture} answers differently from the module. Its forward "
                "must not branch on the pictures' values, or be random in eval mode."
            )
