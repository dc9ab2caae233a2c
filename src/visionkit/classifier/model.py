"""The trained classifier."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.base.files import StrPath
from visionkit.base.process_group import is_rank_zero
from visionkit.base.progress import progress_bar
from visionkit.base.threads import chunks, core_count, map_in_threads
from visionkit.classifier.card import Card
from visionkit.classifier.explaining import Explanation, explain
from visionkit.classifier.folder import Parts, read_folder, remove_report, require_free, write_folder
from visionkit.classifier.inputs import Input, Preparer, Sources, inputs_of
from visionkit.classifier.predictions import Prediction, Predictions
from visionkit.errors import ImageError, ModelError, SettingsError
from visionkit.heads.familiarity import Familiarity
from visionkit.metrics.history import History
from visionkit.runtime.onnx_model import OnnxModel, Weights
from visionkit.runtime.onnx_runtime import OnnxRuntime

if TYPE_CHECKING:
    from visionkit.core.samples import ImageSource
    from visionkit.data.dataset import ImageDataset, Loader
    from visionkit.metrics.evaluation import Evaluation

T = TypeVar("T")

_BATCH = 4


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Classifier:
    """A trained model, from `Trainer.fit` or `load`. Several threads may use it at once.

    Attributes:
        card: Its class names, architecture, preprocessing, recipe and history.
        validation: How it did on held-out pictures during `fit`. It names your pictures, so it is not saved.
    """

    card: Card
    network: OnnxModel
    training_weights: Weights = field(default_factory=dict)
    seen: Weights = field(default_factory=dict)
    familiarity: Familiarity | None = None
    transform: Callable[[Image.Image], Any] | None = None
    loader: Loader | None = None
    validation: Evaluation | None = None

    @property
    def classes(self) -> list[str]:
        """The class names, in output order."""
        return list(self.card.classes)

    @property
    def history(self) -> History:
        """Loss and accuracy for each epoch, and the running loss. Empty if the recipe had no epochs."""
        return self.card.history

    @property
    def weights(self) -> Weights:
        """Every array of the network; for a torch network, by its name in `state_dict()`."""
        return {**self.network.weights, **self.training_weights}

    def predict(self, sources: Sources) -> Predictions:
        """One answer for each picture, in order. A broken picture costs only its own answer.

        Args:
            sources: A picture, a folder, a file that lists pictures, a dataset, or several of these. A picture
                is a path, a file's bytes, a Pillow image, an array or a tensor.
        """
        return Predictions(self.predict_stream(list(inputs_of(sources))), self.classes)

    def predict_stream(self, sources: Sources) -> Iterator[Prediction]:
        """Like `predict`, but yields answers as they come, and holds only a few at a time."""
        count = len(sources) if isinstance(sources, list) else None
        return self._stream(inputs_of(sources), self._predictions, count)

    def embed(self, sources: Sources) -> NDArray[np.float32]:
        """The features that the last layer sees, `N×D`. A broken picture is an error."""

        def features(batch: list[Input], runtime: OnnxRuntime) -> Sequence[Any]:
            return list(runtime(np.stack([self.preparer(each.readable()) for each in batch]))["features"])

        inputs = list(inputs_of(sources))
        return np.array(list(self._stream(inputs, features, len(inputs))), np.float32)

    def read_display(self, picture: ImageSource, characters: int) -> str:
        """Cut a picture into `characters` equal cells, side by side, and return their labels as one string."""
        image = self.preparer.read(picture, whole=True)
        if not 1 <= characters <= image.width:
            raise SettingsError(f"A picture {image.width} pixels wide can't hold {characters} characters.")
        edges = [round(cell * image.width / characters) for cell in range(characters + 1)]
        cells = [image.crop((edges[at], 0, edges[at + 1], image.height)) for at in range(characters)]
        logits = self.runtime(np.stack([self.preparer.prepare(cell) for cell in cells]))["logits"]
        return "".join(self.card.classes[index] for index in logits.argmax(axis=1))

    def explain(self, picture: ImageSource, label: str | None = None, *, cells: int = 10) -> Explanation:
        """A heat map of what speaks for `label`, or for the predicted class. It costs about `2·cells²` predictions."""
        return explain(self, picture, label, cells)

    def evaluate(self, data: ImageDataset[Any] | StrPath, *, report: StrPath | None = None) -> Evaluation:
        """Score labelled pictures, matching classes by name. Of a dataset with splits, the test side is scored.

        Args:
            data: A dataset, or what `open_dataset` takes.
            report: Where to write an HTML page with the scores and the worst errors.
        """
        from visionkit.classifier.scoring import evaluate

        return evaluate(self, data, report)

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
            check_on: Pictures on which the ONNX file must agree with `predict`; drawn ones unless given.
            overwrite: Replace what is at `path`.
        """
        from visionkit.classifier.exporting import export

        if is_rank_zero():
            export(self, Path(path), format, check_on, overwrite)
        return Path(path)

    def __repr__(self) -> str:
        return f"<Classifier of {len(self.card.classes)} classes: {self.card.recipe or self.card.architecture}>"

    @property
    def parts(self) -> Parts:
        familiarity = vars(self.familiarity) if self.familiarity else {}
        parts = {"spare": self.training_weights, "seen": self.seen, "familiarity": familiarity}
        present = {role: arrays for role, arrays in parts.items() if arrays}
        return {"graph": self.network.graph, "weights": self.network.weights, **present}

    @cached_property
    def preparer(self) -> Preparer:
        return Preparer(self.card, self.transform, self.loader)

    @cached_property
    def runtime(self) -> OnnxRuntime:
        """For many pictures, which are best shared among threads that each use one core."""
        return OnnxRuntime(self.network)

    @cached_property
    def _wide_runtime(self) -> OnnxRuntime:
        return OnnxRuntime(self.network, threads=core_count())

    def _stream(
        self, inputs: Iterable[Input], work: Callable[[list[Input], OnnxRuntime], Sequence[T]], count: int | None
    ) -> Iterator[T]:
        batches = chunks(inputs, _BATCH)
        first = list(islice(batches, 2))
        if len(first) == 1:
            yield from work(first[0], self._wide_runtime)
            return
        runtime = self.runtime
        with progress_bar("Predicting", count) as bar:
            for results in map_in_threads(lambda batch: work(batch, runtime), chain(first, batches)):
                bar.update(len(results))
                yield from results

    def _predictions(self, batch: list[Input], runtime: OnnxRuntime) -> list[Prediction]:
        answers, prepared = {}, {}
        for at, each in enumerate(batch):
            try:
                prepared[at] = self.preparer(each.readable())
            except ImageError as error:
                answers[at] = Prediction(path=each.path, name=each.name, error=str(error))
        if prepared:
            outputs = runtime(np.stack(list(prepared.values())))
            if outputs["logits"].shape[1] != len(self.card.classes):
                raise ModelError("The model is damaged: it doesn't have one output for each class name.")
            probabilities = self.card.task.probabilities(outputs["logits"] / self.card.temperature)
            distances = self.familiarity.unfamiliarity(outputs["features"]) if self.familiarity else None
            for row, at in enumerate(prepared):
                best = int(probabilities[row].argmax())
                answers[at] = Prediction(
                    path=batch[at].path,
                    name=batch[at].name,
                    label=self.card.classes[best],
                    probability=float(probabilities[row, best]),
                    probabilities=dict(zip(self.card.classes, probabilities[row].tolist(), strict=True)),
                    unfamiliar=None if distances is None else bool(distances[row] > 1),
                    unfamiliarity=None if distances is None else float(distances[row]),
                )
        return [answers[at] for at in range(len(batch))]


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
    card, parts = read_folder(folder, {"spare", "seen", "familiarity"})
    try:
        familiarity = Familiarity(**parts["familiarity"]) if "familiarity" in parts else None
    except TypeError as error:
        raise ModelError(f"The model in {folder} is damaged: {error}.") from error
    return Classifier(
        card=card,
        network=OnnxModel(parts["graph"], parts["weights"]),
        training_weights=parts.get("spare", {}),
        seen=parts.get("seen", {}),
        familiarity=familiarity,
        transform=transform,
        loader=loader,
    )
