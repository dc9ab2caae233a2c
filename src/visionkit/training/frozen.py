"""The stage that needs no torch: frozen features, and a head solved on them."""

from dataclasses import dataclass

import numpy as np

from visionkit.classifier.card import Card
from visionkit.classifier.familiarity import MOST_FITTED, familiarity_from_folds, sample_for_familiarity
from visionkit.classifier.model import Classifier
from visionkit.data.reading import Pictures
from visionkit.data.rows import Rows
from visionkit.features.backbones import Extractor
from visionkit.features.head import Head, fit_head
from visionkit.metrics.calibration import fit_temperature
from visionkit.models.graph import UINT8, Graph
from visionkit.models.network import Network
from visionkit.training.balancing import class_weights
from visionkit.training.job import Job, Outcome
from visionkit.transforms import Preset

# About what calibration finds, for a set too small to hold anything out.
_USUAL_TEMPERATURE = 0.2
_CHUNK = 2048


@dataclass
class FrozenStage:
    """Backbones are added one by one; each addition solves the head again on all their features."""

    job: Job
    preset: Preset

    def __post_init__(self) -> None:
        self._train, self._val = self.job.read(self.preset)
        self._extractors: list[Extractor] = []
        self._features: list[Rows] = []
        self._val_features: list[Rows] = []

    def add(self, extractor: Extractor) -> Outcome:
        job, train = self.job, self._train
        self._extractors.append(extractor)
        self._features.append(extractor.features(train, job.team))
        if self._val:
            self._val_features.append(extractor.features(self._val, job.team))
        head = job.team.lead(lambda: fit_head(self._features, train, seed=job.settings.seed))
        labels = job.labels(train)[head.tested]
        temperature = fit_temperature(head.held_out, labels) if len(labels) else _USUAL_TEMPERATURE
        # Moving each class's log-odds is what weighing its pictures would do.
        bias = temperature * np.log(class_weights(job.settings.balance, job.classes, job.labels(train)))
        if job.settings.balance and len(labels):
            temperature = fit_temperature(head.held_out + bias, labels)
        model = self._classifier(head, bias, temperature)
        if self._val:
            scores = self._scores(head, self._val)
            return job.outcome(
                model, train, self._val, scores + bias, "These pictures also guided the choice of recipe."
            )
        how = "Each picture was scored by a fit without it and its copies. These scores also chose the head's settings."
        return job.outcome(model, train, train.subset(head.tested), head.held_out + bias, how)

    def _scores(self, head: Head, pictures: Pictures) -> np.ndarray:
        parts = np.array_split(np.arange(len(pictures)), len(pictures) // _CHUNK + 1)
        return np.concatenate([head.scores(self._val_features, part) for part in parts])

    def _classifier(self, head: Head, bias: np.ndarray, temperature: float) -> Classifier:
        used = sorted({view.backbone for view, _ in head.embedding.parts})
        extractors = [self._extractors[number] for number in used]
        looks = " and ".join(f"{each.backbone.title} at {each.side} px" for each in extractors)
        card = Card(
            classes=self.job.classes,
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

    def _network(self, head: Head, bias: np.ndarray, extractors: list[Extractor]) -> Network:
        channels, height, width = self.preset.input_shape
        graph = Graph()
        pixels = graph.input("pictures", UINT8, ["N", height, width, channels])
        vector = head.embedding.add_to(graph, [graph.include(each.network, pixels) for each in extractors])
        graph.output("logits", graph.op("Add", head.add_to(graph, vector), bias), ["N", len(bias)])
        graph.output("features", vector, ["N", head.anchors.shape[1]])
        return graph.network()
