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
from visionkit.classifier.folder import CARD_FILE, REPORT_FILE
from visionkit.classifier.model import Classifier, open_folder
from visionkit.classifier.reporting import NO_THRESHOLD, write_model_report
from visionkit.classifier.scoring import as_dataset, labels_among
from visionkit.data.dataset import ImageDataset
from visionkit.data.reading import read_pictures
from visionkit.data.splits import fold_indices
from visionkit.errors import DataError, SettingsError
from visionkit.metrics.diagnosis import diagnosed_training
from visionkit.metrics.evaluation import Evaluation, class_index
from visionkit.metrics.history import History
from visionkit.models.catalogue import look_up
from visionkit.training.context import FitContext, FitResult, Recipe
from visionkit.training.devices import choose_device
from visionkit.training.earlier import classes_after, decoded_like, is_frozen, require_learnable
from visionkit.training.held_out import fitted_before, training_part, without
from visionkit.training.recipes.adding import AddingRecipe
from visionkit.training.recipes.auto import AutoRecipe
from visionkit.training.recipes.frozen import FrozenRecipe
from visionkit.training.run_folder import RunFolder
from visionkit.training.settings import Settings
from visionkit.transforms import Preset


@dataclass(frozen=True, kw_only=True)
class Trainer(Settings):
    """Makes classifiers. With no arguments it follows the automatic recipe; whatever you set is obeyed.

    Attributes:
        model: A network's name, your own `nn.Module` (trained in place), or a `Classifier` to train on from.
            A frozen one, such as the default's, gains the new pictures and classes without needing its old pictures.
        backbone: The pretrained network whose frozen features the head is solved on, or several: built-in, any
            timm model, or a plugin's. Unless given, the default chooses.
        weights: "pretrained"; None to train from scratch; a file or folder of downloaded weights; or a model
            folder or checkpoint to train on from.
        freeze: How much of a pretrained network stays fixed: True (all but the last layer), False, or a share.
            Unless given, 0.7 on a CPU and nothing on a GPU.
        preset: How pictures are prepared and augmented. See `visionkit.transforms`.
        quality: "fast", "balanced" or "best": how much time to spend where the choice is left open. It doesn't go
            with `epochs` or `steps`.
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
        loss: "cross_entropy", "squared_error" (of the probabilities), or a function from logits and class
            indices, or for tags rows of 0 and 1, to the batch's mean loss.
        schedule: "cosine" (the default, with a warm-up), "constant", "plateau", or a `Plateau`.
        early_stopping: An `EarlyStopping`.
        plain: Train with the textbook loop: no label smoothing, no fitting of the last layer first, and no
            augmentation but the preset's. Your own module is always trained so.
        balance: "weights", "oversample" (to the largest class), or for single labels a count for each class.
        recall: By class, the share of its pictures to find. See `Classifier.with_threshold`.
        validation: The share or number of pictures to hold out, where there is no validation set. Unless given, a
            network holds out a tenth, from 30 to 3,000 pictures.
        callbacks: `Callback`s. They only watch, and change neither the recipe nor the model.
        seed: The same seed gives the same model on one CPU.
        device: "cpu", "cuda", "cuda:1" or "mps". Unless given, a GPU if there is one.
        out: A folder for the model, its report and its checkpoints.
        keep_checkpoints: Keep this many of the latest epochs, besides the best and the last, or of the latest heads.
        resume: Go on with the run in `out`.
        overwrite: Write to `out` even if it holds something. An earlier model stays until the new one exists.
        quiet: Show no progress or messages.
    """

    def fit(self, train: ImageDataset[Any] | StrPath, val: ImageDataset[Any] | StrPath | None = None) -> Classifier:
        """Train a classifier. Without `val`, it validates by itself.

        Of a dataset with splits, the train split is fitted, the val split validates, and the test split is not read.
        """
        started = time.monotonic()
        with quietly(self.quiet or not is_rank_zero()), joined_processes() as processes:
            self._check_network_and_device()
            context = self._context(as_dataset(train), None if val is None else as_dataset(val), processes, started)
            return _fit(context).model if self.out is None else _fit_in_folder(context, Path(self.out))

    def cross_validate(self, data: ImageDataset[Any] | StrPath, folds: int = 5) -> Evaluation:
        """Score every picture by a model that was fitted without it, its copies and its group.

        Of a dataset with splits, only the train split is used. Pass `data.pooled()` to use all.
        """
        if not isinstance(self.optimizer, str | None) and not callable(self.optimizer):
            raise SettingsError("Each fold needs a new optimiser: give optimizer= a function that makes one.")
        if self.out is not None:
            raise SettingsError("cross_validate keeps no model, so it has nothing to write. Leave out= out.")
        earlier, dataset = self._earlier(), training_part(as_dataset(data)).pooled()
        with quietly(self.quiet):
            pictures = read_pictures(decoded_like(earlier, dataset))
        dataset = pictures.dataset
        require_learnable(earlier, dataset)
        fitted = fitted_before(earlier, pictures)
        if fitted.all():
            raise DataError(f"The model that is trained on from has trained on every picture of {dataset.origin}.")
        scored, fold_of = pictures.subset(np.flatnonzero(~fitted)), np.full(len(dataset), -1)
        strata = dataset.task.strata(scored.dataset.labels)
        fold_of[~fitted] = fold_indices(strata, pictures.groups[~fitted], scored.digests, folds, self.seed)
        classes = classes_after(earlier, dataset)
        probabilities = np.zeros((len(dataset), len(classes)))
        thresholds = []
        for fold in np.unique(fold_of[~fitted]):
            fresh = self.model if isinstance(self.model, Classifier) else copy.deepcopy(self.model)
            model = replace(self, model=fresh).fit(dataset.subset(np.flatnonzero(fold_of != fold)))
            with quietly(self.quiet):
                answers = model.predict(dataset.subset(np.flatnonzero(fold_of == fold)))
            thresholds.append(model.card.thresholds)
            probabilities[fold_of == fold] = [[each.probabilities.get(name, 0) for name in classes] for each in answers]
        reason = "The model that is trained on from has trained on it."
        scores = Evaluation(
            classes=classes,
            truth=labels_among(classes, scored.dataset),
            probabilities=probabilities[~fitted],
            names=[sample.name for sample in scored.dataset.samples],
            left_out=[(problem.name, problem.reason) for problem in dataset.problems]
            + [(dataset.samples[at].name, reason) for at in np.flatnonzero(fitted).tolist()],
            task=dataset.task,
            thresholds={
                name: float(np.median([each.get(name, value) for each in thresholds]))
                for name, value in thresholds[0].items()
            },
        )
        return diagnosed_training(scores, dataset.class_counts, History(), held_from_training=True)

    def _check_network_and_device(self) -> None:
        """These need timm or torch, which making a Trainer doesn't import."""
        if isinstance(self.model, str):
            look_up(self.model)
        if self.device not in (None, "auto"):
            choose_device(self.device)

    def _context(
        self, data: ImageDataset[Any], val: ImageDataset[Any] | None, processes: ProcessGroup, started: float
    ) -> FitContext:
        train, val = training_part(data), data.splits.get("val") if val is None else val
        if val is not None:
            if self.validation is not None:
                raise SettingsError(f"{val.origin} has the validation pictures already. Leave validation= out.")
            if len(val_splits := val.splits) > 1:
                val = val_splits.get("val") or val_splits["test"]
            train = without(train, val)
        earlier = self._earlier()
        require_learnable(earlier, train)
        if train.target_transform:
            raise SettingsError("fit takes classes by name, so a target_transform would be lost. Use names= or loss=.")
        settings: Settings = self
        if isinstance(train.transform, Preset):
            settings = replace(self, preset=train.transform + (self.chosen_preset or Preset()))
            train = train.with_transform(None)
        elif train.transform and self.preset:
            raise SettingsError("The dataset has your own transform, so preset= would be ignored. Give only one.")
        if self.backbones and (earlier or train.transform):
            other = "a model to train on from" if earlier else "the dataset's own transform"
            raise SettingsError(f"A backbone stays frozen and has its own preprocessing, so it can't go with {other}.")
        train = decoded_like(earlier, train)
        if val is not None:
            val = _like(train, val, settings.chosen_preset or Preset())
        context = FitContext(settings, train, val, processes, started, earlier)
        for dataset in filter(None, (train, val)):
            labels_among(context.classes, dataset, context.task)
        one_each = context.task.encode([[at] for at in range(len(context.classes))], len(context.classes))
        context.task.target_counts(self.balance, context.classes, one_each)  # It refuses what can't be met.
        for label in self.recall or ():
            class_index(label, context.classes)
        return context

    def _earlier(self) -> Classifier | None:
        folder = self.local_weights
        saved = folder if folder and (folder / CARD_FILE).exists() else None
        if not isinstance(self.model, Classifier):
            return open_folder(saved) if saved else None
        if saved or not self.pretrained or (folder and not folder.is_dir()):
            raise SettingsError("model= is a trained classifier, which brings its weights. Leave weights= out.")
        return self.model


def _like(train: ImageDataset[Any], val: ImageDataset[Any], preset: Preset) -> ImageDataset[Any]:
    """Validation pictures are read and prepared as training pictures are, unless they say how."""
    own = val.transform
    if own and not train.transform:
        if not isinstance(own, Preset):
            raise SettingsError("Only the validation set has your own transform. Give the training set one too.")
        if (preset + own).plain() != preset.plain():
            raise SettingsError(
                f"Validation pictures are prepared as training pictures are, so their {own} would be ignored. "
                "Give it as preset=."
            )
        own = None
    val = val.with_decoding(val.decoding_over(train.decoding)).with_transform(own or train.transform)
    val.loader = val.loader or train.loader
    return val


def _recipe(context: FitContext) -> Recipe:
    if context.settings.backbones:
        return FrozenRecipe(context.settings.backbones)
    if context.earlier and is_frozen(context.earlier):
        return AddingRecipe(context.earlier)
    if context.settings.automatic and not context.earlier and not context.train.transform:
        return AutoRecipe()
    from visionkit.training.recipes.finetune.recipe import FinetuneRecipe

    return FinetuneRecipe()


def _fit(context: FitContext) -> FitResult:
    result = _recipe(context).fit(context)
    model = result.model
    for label, share in (context.settings.recall or {}).items():
        model = model.with_threshold(label, recall=share)
    scored = model.validation
    outcome = f" Held out: {scored.headline}. {scored.caveat}" if scored else ""
    say(f"Chose {model.card.recipe}.{outcome}".rstrip())
    if untested := [name for name in context.classes if not (scored and scored.per_class[name].support)]:
        say(f"Untested, for lack of held-out pictures: {some_of(untested)}.")
    if not model.familiarity:
        say(NO_THRESHOLD)
    return replace(result, model=model)


def _fit_in_folder(context: FitContext, folder: Path) -> Classifier:
    processes = context.processes
    run = RunFolder(folder, context) if processes.is_rank_zero else None
    if processes.on_rank_zero(lambda: run and run.begin()):
        say(f"The run in {folder} had finished already.")
        model, transform = processes.on_rank_zero(lambda: open_folder(folder)), (context.val or context.train).transform
        return replace(model, transform=transform, loader=context.train.loader)
    context.checkpoints, plain = processes.gather((run.checkpoints, run.settings.plain) if run else (None, False))[0]
    context.settings = replace(context.settings, plain=plain)
    try:
        result = _fit(context)
    except Exception:
        if run:
            run.withdraw()
        raise
    if run:
        model = result.model
        run.save(model)
        saved, best = replace(model, folder=folder), context.settings.quality == "best"
        write_model_report(
            folder / REPORT_FILE, saved, model.validation, result.held.dataset, context.train, tried_best=best
        )
        run.finish()
    return result.model
