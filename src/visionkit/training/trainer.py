"""The Trainer."""

from __future__ import annotations

import copy
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from visionkit.base.files import StrPath
from visionkit.base.process_group import ProcessGroup, is_rank_zero, joined_processes
from visionkit.base.progress import quietly, say
from visionkit.base.text import some_of
from visionkit.classifier.folder import CARD_FILE, REPORT_FILE, write_folder
from visionkit.classifier.model import Classifier, open_folder
from visionkit.classifier.reporting import NO_THRESHOLD, write_model_report
from visionkit.classifier.scoring import as_dataset, labels_among
from visionkit.data.dataset import ImageDataset
from visionkit.data.opening import require_trainable
from visionkit.data.reading import read_pictures
from visionkit.data.splits import fold_indices
from visionkit.errors import SettingsError, VisionkitError
from visionkit.metrics.evaluation import Evaluation
from visionkit.training.balancing import target_counts
from visionkit.training.context import FitContext, FitResult, Recipe
from visionkit.training.recipes.auto import AutoRecipe
from visionkit.training.run_folder import RunFolder
from visionkit.training.settings import Settings
from visionkit.transforms import Preset


@dataclass(frozen=True, kw_only=True)
class Trainer(Settings):
    """Makes classifiers. With no arguments it follows the automatic recipe; whatever you set is obeyed.

    Attributes:
        model: A network's name, your own `nn.Module` (trained in place), or a `Classifier` to train on from.
        backbone: The pretrained network whose frozen features the head is solved on, or several: built-in, any
            timm model, or a plugin's. Unless given, the default chooses.
        weights: "pretrained"; None to train from scratch; a file or folder of downloaded weights; or a model
            folder or checkpoint to train on from.
        freeze: How much of a pretrained network stays fixed: True (all but the last layer), False, or a share.
            Unless given, 0.7 on a CPU and nothing on a GPU.
        preset: How pictures are prepared and varied. See `visionkit.transforms`.
        quality: "fast", "balanced" or "best": how much time to spend where the choice is left open.
        time_limit: Seconds for the whole of `fit`. Such a run need not repeat exactly.
        epochs: The length, in passes over the pictures.
        steps: The length, in batches.
        batch_size: Pictures in each step, over all processes together.
        optimizer: "sgd", "adam", "adamw" (the default), an optimiser of your own module's parameters, or a
            function from parameters to one.
        learning_rate: The highest rate.
        momentum: For "sgd"; 0.9 unless given.
        weight_decay: Unless given, 0.05 for "adamw" and 0 for the others. A network that the default trains from
            scratch gets up to 1.2: the shorter the run, the more.
        loss: "cross_entropy", "squared_error" (of the softmax against one-hot), or a function from logits and
            class indices to the batch's mean loss.
        schedule: "cosine" (the default, with a warm-up), "constant", "plateau", or a `Plateau`.
        early_stopping: An `EarlyStopping`.
        balance: "weights", "oversample" (to the largest class), or a count for each class by name.
        validation: The share or number of pictures to hold out of a network's training, where `fit` is given no
            validation set. Unless given, a tenth, from 30 to 3,000 pictures.
        callbacks: `Callback`s.
        seed: The same seed gives the same model on one CPU.
        device: "cpu", "cuda", "cuda:1" or "mps". Unless given, a GPU if there is one.
        out: A folder for the model, its report and its checkpoints.
        keep_checkpoints: Keep this many of the latest epochs, besides the best and the last.
        resume: Go on with the run in `out`.
        overwrite: Write to `out` even if it holds something.
        quiet: Show no progress or messages.
    """

    def fit(self, train: ImageDataset[Any] | StrPath, val: ImageDataset[Any] | StrPath | None = None) -> Classifier:
        """Train a classifier. Without `val`, it validates by itself.

        Of a dataset with splits, the train side is fitted, the val side validates, and the test side is not read.
        """
        started = time.monotonic()
        with quietly(self.quiet or not is_rank_zero()), joined_processes() as processes:
            context = self._context(as_dataset(train), None if val is None else as_dataset(val), processes, started)
            return _fit(context).model if self.out is None else _fit_in_folder(context, Path(self.out))

    def cross_validate(self, data: ImageDataset[Any] | StrPath, folds: int = 5) -> Evaluation:
        """Score every picture by a model that was fitted without it, its copies and its group."""
        if not isinstance(self.optimizer, str | None) and not callable(self.optimizer):
            raise SettingsError("Each fold needs a new optimiser: give optimizer= a function that makes one.")
        pictures = read_pictures(as_dataset(data))
        dataset = pictures.dataset.pooled()
        require_trainable(dataset)
        fold_of = fold_indices(dataset.labels, pictures.groups, pictures.digests, folds, self.seed)
        probabilities = np.zeros((len(dataset), len(dataset.classes)))
        for fold in np.unique(fold_of):
            fresh = self.model if isinstance(self.model, Classifier) else copy.deepcopy(self.model)
            trainer = replace(self, model=fresh, out=None, resume=False, keep_checkpoints=0)
            model = trainer.fit(dataset.subset(np.flatnonzero(fold_of != fold)))
            with quietly(self.quiet):
                answers = model.predict(dataset.subset(np.flatnonzero(fold_of == fold)))
            probabilities[fold_of == fold] = [
                [each.probabilities[name] for name in dataset.classes] for each in answers
            ]
        return Evaluation(
            classes=dataset.classes,
            truth=dataset.labels,
            probabilities=probabilities,
            names=[sample.name for sample in dataset.samples],
            left_out=[(problem.name, problem.reason) for problem in dataset.problems],
        )

    def _context(
        self, train: ImageDataset[Any], val: ImageDataset[Any] | None, processes: ProcessGroup, started: float
    ) -> FitContext:
        splits = train.splits
        if "train" in splits:
            train, val = splits["train"], splits.get("val") if val is None else val
        if val is not None and len(val_splits := val.splits) > 1:
            val = val_splits.get("val") or val_splits["test"]
        require_trainable(train)
        if train.target_transform:
            raise SettingsError("fit takes classes by name, so a target_transform would be lost. Use names= or loss=.")
        settings: Settings = self
        if isinstance(train.transform, Preset):
            settings = replace(self, preset=train.transform + (self.chosen_preset or Preset()))
            train = train.with_transform(None)
        elif train.transform and self.preset:
            raise SettingsError("The dataset has your own transform, so preset= would be ignored. Give only one.")
        earlier = self._earlier()
        if earlier:
            train = train.with_decoding(earlier.card.decoding)
        if val is not None:
            val = _like(train, val)
        context = FitContext(settings, train, val, processes, started, earlier)
        for side in filter(None, (train, val)):
            labels_among(context.classes, side)
        target_counts(self.balance, context.classes, train.labels.clip(0))
        return context

    def _earlier(self) -> Classifier | None:
        if isinstance(self.model, Classifier):
            return self.model
        folder = self.local_weights
        return open_folder(folder) if folder and (folder / CARD_FILE).exists() else None


def _like(train: ImageDataset[Any], val: ImageDataset[Any]) -> ImageDataset[Any]:
    """Validation pictures are read and prepared as training pictures are, unless they say how."""
    own = None if isinstance(val.transform, Preset) else val.transform
    if own and not train.transform:
        raise SettingsError("Only the validation set has your own transform. Give the training set one too.")
    val = val.with_decoding(train.decoding).with_transform(own or train.transform)
    val.loader = val.loader or train.loader
    return val


def _recipe(context: FitContext) -> Recipe:
    if context.settings.automatic and not context.earlier and not context.train.transform:
        return AutoRecipe()
    from visionkit.training.recipes.finetune.recipe import FinetuneRecipe

    return FinetuneRecipe()


def _fit(context: FitContext) -> FitResult:
    result = _recipe(context).fit(context)
    model, scored = result.model, result.model.validation
    say(f"Chose {model.card.recipe}" + (f": {scored.accuracy:.1%} right on held-out pictures." if scored else "."))
    held_counts = result.held.dataset.class_counts
    if untested := [name for name in context.classes if not held_counts.get(name)]:
        say(f"Untested, for lack of held-out pictures: {some_of(untested)}.")
    if not model.familiarity:
        say(NO_THRESHOLD)
    return result


def _fit_in_folder(context: FitContext, folder: Path) -> Classifier:
    processes = context.processes
    run = RunFolder(folder, context.settings) if processes.is_rank_zero else None
    transform = (context.val or context.train).transform
    if processes.on_rank_zero(lambda: run and run.begin(context.train, context.val)):
        say(f"The run in {folder} had finished already.")
        return replace(
            processes.on_rank_zero(lambda: open_folder(folder)), transform=transform, loader=context.train.loader
        )
    try:
        result = _fit(context)
    except VisionkitError:
        if run:
            run.withdraw()
        raise
    if run:
        model = result.model
        write_folder(folder, model.card, model.parts)
        write_model_report(folder / REPORT_FILE, model, model.validation, result.held.dataset, context.train)
        run.finish()
    return result.model
