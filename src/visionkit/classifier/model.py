"""The trained classifier."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from PIL import Image

from visionkit.base.files import StrPath
from visionkit.base.process_group import is_rank_zero
from visionkit.base.progress import say
from visionkit.classifier import thresholds
from visionkit.classifier.explaining import Explanation, explain
from visionkit.classifier.folder import Parts, read_folder, remove_report, require_free, write_folder
from visionkit.classifier.inputs import Sources
from visionkit.classifier.predictor import Predictor
from visionkit.core.samples import ImageSource
from visionkit.data.dataset import ImageDataset
from visionkit.data.reader import Loader
from visionkit.errors import ModelError, SettingsError
from visionkit.heads.familiarity import Familiarity
from visionkit.metrics.evaluation import Evaluation, class_index
from visionkit.metrics.stored import from_arrays, to_arrays
from visionkit.metrics.terminal import price
from visionkit.runtime.onnx_model import OnnxModel, Weights


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Classifier(Predictor):
    """A trained model, from `Trainer.fit` or `load`. Several threads may use it at once.

    Attributes:
        card: Its class names, architecture, preprocessing, recipe and history.
        validation: How it did on held-out pictures during `fit`. It is saved without their names.
    """

    training_weights: Weights = field(default_factory=dict)
    seen: Weights = field(default_factory=dict)
    validation: Evaluation | None = None

    @property
    def weights(self) -> Weights:
        """Every array of the network; for a torch network, by its name in `state_dict()`."""
        return {**self.network.weights, **self.training_weights}

    def explain(self, picture: ImageSource, label: str | None = None, *, cells: int = 10) -> Explanation:
        """A heat map of what speaks for `label`, or for the predicted class. It costs about `2·cells²` predictions."""
        return explain(self, picture, label, cells)

    def evaluate(self, data: ImageDataset[Any] | StrPath, *, report: StrPath | None = None) -> Evaluation:
        """Score labelled pictures, matching classes by name. Of a dataset with splits, the test split is scored.

        Args:
            data: A dataset, or what `open_dataset` takes.
            report: Where to write an HTML page with the scores and the worst errors.
        """
        from visionkit.classifier.scoring import evaluate

        return evaluate(self, self.seen, data, report)

    def with_threshold(
        self,
        label: str,
        *,
        recall: float | None = None,
        precision: float | None = None,
        probability: float | None = None,
    ) -> Self:
        """A classifier that answers `label` from a certain probability up. Its `validation` shows the price.

        Give one of the three. Where the thresholds of two classes claim one picture, the one set first wins.

        Args:
            label: The class or tag.
            recall: The share of its pictures to find, with as few false alarms as held-out pictures allow.
            precision: The share of the answers `label` that should be right, with as many found as can be.
            probability: The threshold itself.
        """
        thresholds.require_one_share(recall=recall, precision=precision, probability=probability)
        class_index(label, self.classes)
        scores: Evaluation | None
        if probability is None:
            scores = thresholds.tuned(self.validation, label, recall, precision)
            probability = scores.thresholds[label]
        else:
            scores = self.validation and thresholds.with_threshold(self.validation, label, float(probability))
        if scores and scores.measured:
            say(f"On held-out pictures, {price(label, asdict(scores.per_class[label]))}")
        card = replace(self.card, thresholds={**self.card.thresholds, label: float(probability)})
        return replace(self, card=card, validation=scores, folder=None)

    def save(self, folder: StrPath, *, overwrite: bool = False) -> Path:
        """Write a folder that `load` opens. A folder that holds anything is refused unless `overwrite`."""
        path = Path(folder)
        if is_rank_zero():
            require_free(path, overwrite=overwrite)
            write_folder(path, self.card, self.parts)
            remove_report(path)
        return path

    def export(
        self,
        path: StrPath,
        *,
        format: Literal["onnx", "timm"] = "onnx",
        check_on: Sources | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write the model for use without visionkit.

        Args:
            path: The ONNX file, or the folder for timm.
            format: "onnx" holds resizing, scaling and calibration too. "timm" is for a model on one timm network.
            check_on: Pictures on which the export must agree with `predict`; drawn ones unless given.
            overwrite: Replace an earlier export at `path`. No other file is ever replaced.
        """
        from visionkit.classifier.exporting import export

        if is_rank_zero():
            export(self, self.weights, Path(path), format, check_on, overwrite)
        return Path(path)

    def __repr__(self) -> str:
        return f"<Classifier of {len(self.card.classes)} classes: {self.card.recipe or self.card.architecture}>"

    @property
    def parts(self) -> Parts:
        fields = vars(self.familiarity) if self.familiarity else {}
        familiarity = {name: array for name, array in fields.items() if array is not None}
        validation = to_arrays(self.validation) if self.validation else {}
        parts = {
            "spare": self.training_weights,
            "seen": self.seen,
            "familiarity": familiarity,
            "validation": validation,
        }
        present = {role: arrays for role, arrays in parts.items() if arrays}
        return {"graph": self.network.graph, "weights": self.network.weights, **present}


def load(
    folder: StrPath, *, transform: Callable[[Image.Image], Any] | None = None, loader: Loader | None = None
) -> Classifier:
    """Open a model folder or a checkpoint. This needs no network, and runs no code from the folder.

    Args:
        folder: What `save` or `train --out` wrote.
        transform: Your own transform, if the model was trained with one.
        loader: Your own loader, if the model was trained with one.
    """
    model = open_folder(Path(folder), transform=transform, loader=loader)
    for name, used, given in (
        ("transform", model.card.preset is None, transform),
        ("loader", model.card.own_loader, loader),
    ):
        if used and given is None:
            raise ModelError(
                f"The model in {folder} was trained with your own {name}, which is code and can't be saved. "
                f"Pass it again: visionkit.load(folder, {name}=...)."
            )
    if transform and model.card.preset:
        raise SettingsError(f"The model in {folder} carries its own preprocessing. Leave transform= out.")
    return model


def open_folder(
    folder: Path, *, transform: Callable[[Image.Image], Any] | None = None, loader: Loader | None = None
) -> Classifier:
    card, parts = read_folder(folder, {"spare", "seen", "familiarity", "validation"})
    scores = parts.get("validation")
    try:
        familiarity = Familiarity(**parts["familiarity"]) if "familiarity" in parts else None
        validation = from_arrays(scores, card.classes, card.task, card.thresholds) if scores else None
    except (TypeError, KeyError, ValueError) as error:
        raise ModelError(f"The model in {folder} is damaged: {error}.") from error
    return Classifier(
        card=card,
        network=OnnxModel(parts["graph"], parts["weights"]),
        training_weights=parts.get("spare", {}),
        seen=parts.get("seen", {}),
        familiarity=familiarity,
        validation=validation,
        transform=transform,
        loader=loader,
        folder=folder,
    )
