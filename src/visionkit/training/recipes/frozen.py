"""The stage that needs no torch: frozen features, and a head solved on them."""

from dataclasses import dataclass

import numpy as np

from visionkit.backbones.extractor import Extractor
from visionkit.classifier.card import Card
from visionkit.classifier.model import Classifier
from visionkit.data.reading import DecodedImages
from visionkit.data.rows import Rows
from visionkit.heads.familiarity import MOST_FITTED, familiarity_from_folds, sample_for_familiarity
from visionkit.heads.kernel import Head, fit_head
from visionkit.runtime.graph import UINT8, Graph
from visionkit.runtime.onnx_model import OnnxModel
from visionkit.training.balancing import class_weights
from visionkit.training.context import FitContext, FitResult
from visionkit.transforms import Preset

# About what calibration finds, for a set too small to hold anything out.
_USUAL_TEMPERATURE = 0.2
_CHUNK = 2048


@dataclass
class FrozenStage:
    """Backbones are added one by one; each addition solves the head again on all their features."""

    context: FitContext
    preset: Preset

    def __post_init__(self) -> None:
        self._train, self._val = self.context.read(self.preset)
        self._extractors: list[Extractor] = []
        self._features: list[Rows] = []
        self._val_features: list[Rows] = []

    def add(self, extractor: Extractor) -> FitResult:
        context, train = self.context, self._train
        self._extractors.append(extractor)
        self._features.append(extractor.features(train, context.processes))
        if self._val:
            self._val_features.append(extractor.features(self._val, context.processes))
        head = context.processes.on_rank_zero(lambda: fit_head(self._features, train, seed=context.settings.seed))
        labels = context.labels(train)[head.tested]
        temperature = context.task.fit_temperature(head.held_out, labels) if len(labels) else _USUAL_TEMPERATURE
        # Moving each class's log-odds is what weighing its pictures would do.
        bias = temperature * np.log(class_weights(context.settings.balance, context.classes, context.labels(train)))
        if context.settings.balance and len(labels):
            temperature = context.task.fit_temperature(head.held_out + bias, labels)
        model = self._classifier(head, bias, temperature)
        if self._val:
            scores = self._scores(head, self._val)
            return context.result(
                model, train, self._val, scores + bias, "These pictures also guided the choice of recipe."
            )
        how = "Each picture was scored by a fit without it and its copies. These scores also chose the head's settings."
        return context.result(model, train, train.subset(head.tested), head.held_out + bias, how)

    def _scores(self, head: Head, pictures: DecodedImages) -> np.ndarray:
        parts = np.array_split(np.arange(len(pictures)), len(pictures) // _CHUNK + 1)
        return np.concatenate([head.scores(self._val_features, part) for part in parts])

    def _classifier(self, head: Head, bias: np.ndarray, temperature: float) -> Classifier:
        used = sorted({view.backbone for view, _ in head.embedding.parts})
        extractors = [self._extractors[number] for number in used]
        looks = " and ".join(f"{each.backbone.title} at {each.side} px" for each in extractors)
        card = Card(
            classes=self.context.classes,
            architecture=" + ".join(each.backbone.name for each in extractors) + " + kernel head",
            provider=None,
            input_shape=self.preset.input_shape,
            preset=self.preset,
            decoding=self._train.dataset.decoding,
            own_loader=self._train.dataset.loader is not None,
            temperature=temperature,
            recipe=f"frozen {looks}, with a kernel head solved on {len(self._train):,} pictures",
        )
        labels = self._train.dataset.labels
        sample = sample_for_familiarity(labels, MOST_FITTED)
        vectors = head.embedding.of(self._features, sample)
        familiarity = familiarity_from_folds(vectors, labels[sample], self._train.groups[sample])
        network = self._network(head, bias, extractors)
        return Classifier(card=card, network=network, familiarity=familiarity, loader=self._train.dataset.loader)

    def _network(self, head: Head, bias: np.ndarray, extractors: list[Extractor]) -> OnnxModel:
        channels, height, width = self.preset.input_shape
        graph = Graph()
        pixels = graph.input("pictures", UINT8, ["N", height, width, channels])
        vector = head.embedding.add_to(graph, [graph.include(each.network, pixels) for each in extractors])
        graph.output("logits", graph.op("Add", head.add_to(graph, vector), bias), ["N", len(bias)])
        graph.output("features", vector, ["N", head.landmarks.shape[1]])
        return graph.network()
