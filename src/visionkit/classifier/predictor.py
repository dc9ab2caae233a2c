"""The part of a classifier that answers. Scoring, explaining and exporting are built on it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from visionkit.base.progress import progress_bar
from visionkit.base.threads import chunks, core_count, map_in_threads
from visionkit.classifier.card import Card
from visionkit.classifier.inputs import Input, Preparer, Sources, inputs_of
from visionkit.classifier.predictions import Prediction, Predictions
from visionkit.classifier.shift import Quantiles
from visionkit.core.samples import ImageSource
from visionkit.data.reader import Loader
from visionkit.errors import ImageError, ModelError, SettingsError
from visionkit.heads.familiarity import Familiarity
from visionkit.heads.softening import divisors
from visionkit.metrics.history import History
from visionkit.runtime.onnx_model import OnnxModel
from visionkit.runtime.onnx_runtime import OnnxRuntime

T = TypeVar("T")

_BATCH = 4


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Predictor:
    """A network with its card, which together turn pictures into answers."""

    card: Card
    network: OnnxModel
    familiarity: Familiarity | None = None
    transform: Callable[[Image.Image], Any] | None = None
    loader: Loader | None = None
    folder: Path | None = None
    """Where it was loaded from."""

    @property
    def classes(self) -> list[str]:
        """The class names, in output order."""
        return list(self.card.classes)

    @property
    def history(self) -> History:
        """Loss and accuracy for each epoch, and the running loss. Empty if the recipe had no epochs."""
        return self.card.history

    def predict(self, sources: Sources) -> Predictions:
        """One answer for each picture, in order. A broken picture costs only its own answer.

        Args:
            sources: A picture, a folder, a file that lists pictures, a dataset, or several of these. A picture
                is a path, a file's bytes, a Pillow image, an array or a tensor.
        """
        return self.gathered(self.predict_stream(list(inputs_of(sources))))

    def gathered(self, predictions: Iterable[Prediction]) -> Predictions:
        """Answers from `predict_stream` as `predict` returns them, with their `cautions`."""
        return Predictions(predictions, self.classes, self.held_out_distances)

    def predict_stream(self, sources: Sources) -> Iterator[Prediction]:
        """Like `predict`, but yields answers as they come, and holds only a few at a time."""
        count = len(sources) if isinstance(sources, list) else None
        return self._stream(inputs_of(sources), self._predictions, count)

    def embed(self, sources: Sources) -> NDArray[np.float32]:
        """The features that the last layer sees, `N×D`. A broken picture is an error."""

        def features(batch: list[Input], runtime: OnnxRuntime) -> Sequence[Any]:
            return list(runtime(np.stack([self.preparer(each) for each in batch]))["features"])

        inputs = list(inputs_of(sources))
        return np.array(list(self._stream(inputs, features, len(inputs))), np.float32)

    def read_display(self, picture: ImageSource, characters: int) -> str:
        """Cut a picture into `characters` equal cells, side by side, and return their labels as one string."""
        image = self.preparer.read(picture, whole=True)
        if not 1 <= characters <= image.width:
            raise SettingsError(f"A picture {image.width} pixels wide can't hold {characters} characters.")
        edges = [round(cell * image.width / characters) for cell in range(characters + 1)]
        cells = [image.crop((edges[at], 0, edges[at + 1], image.height)) for at in range(characters)]
        probabilities, _ = self.calibrated(self.runtime(np.stack([self.preparer.prepare(cell) for cell in cells])))
        return "".join(self.card.classes[index] for index in np.nonzero(self.card.answers(probabilities))[1])

    def calibrated(self, outputs: Mapping[str, NDArray[Any]]) -> tuple[NDArray[np.float64], NDArray[Any] | None]:
        """The probabilities and the unfamiliarity that follow from the network's outputs."""
        if outputs["logits"].shape[1] != len(self.card.classes):
            raise ModelError("The model is damaged: it doesn't have one output for each class name.")
        logits = outputs["logits"] / self.card.temperature
        distances = None
        if self.familiarity:
            distances = self.familiarity.unfamiliarity(outputs["features"], outputs["logits"])
            if self.familiarity.softening is not None:
                logits = self.card.task.softened(logits, divisors(distances, self.familiarity.softening))
        return self.card.task.probabilities(logits), distances

    @property
    def held_out_distances(self) -> Quantiles | None:
        return self.familiarity.held_out if self.familiarity else None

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
                prepared[at] = self.preparer(each)
            except ImageError as error:
                answers[at] = Prediction(path=each.path, name=each.name, origin=each.origin, error=str(error))
        if prepared:
            probabilities, distances = self.calibrated(runtime(np.stack(list(prepared.values()))))
            task, given = self.card.task, self.card.answers(probabilities)
            confidence = task.confidence(probabilities, given)
            for row, at in enumerate(prepared):
                answers[at] = Prediction(
                    path=batch[at].path,
                    name=batch[at].name,
                    origin=batch[at].origin,
                    **task.named(list(compress(self.card.classes, given[row]))),
                    probability=float(confidence[row]),
                    probabilities=dict(zip(self.card.classes, probabilities[row].tolist(), strict=True)),
                    unfamiliar=None if distances is None else bool(distances[row] > 1),
                    unfamiliarity=None if distances is None else float(distances[row]),
                )
        return [answers[at] for at in range(len(batch))]
