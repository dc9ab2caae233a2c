"""The recipe that needs no torch: frozen features, and a head solved on them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from visionkit.backbones.catalogue import look_up
from visionkit.backbones.encoder import classifier_graph
from visionkit.backbones.extractor import Extractor
from visionkit.classifier.card import Card
from visionkit.classifier.model import Classifier
from visionkit.core.backbone import Backbone
from visionkit.data.reading import DecodedImages
from visionkit.errors import SettingsError
from visionkit.heads.blank_frames import blank_frames
from visionkit.heads.cascade import Cascade, cascade_of
from visionkit.heads.clusters import scene_clusters
from visionkit.heads.embedding import Features, Floats, Indexable, Selection
from visionkit.heads.kernel import CLUSTER_WEIGHT, Head, Labels, fit_head
from visionkit.heads.saved import training_weights
from visionkit.training.context import FitContext, FitResult
from visionkit.training.earlier import KERNEL_HEAD
from visionkit.training.recipes.finishing import (
    LEFT_OUT_IN_TURN,
    calibrated,
    familiarity_of,
    repeats_scenes,
    scenes_caution,
    tell_callbacks,
)
from visionkit.training.recipes.sizes import extractor_for


@dataclass(frozen=True)
class FrozenRecipe:
    """One head on all the backbones that the user named."""

    backbones: Sequence[str | Backbone]

    def fit(self, context: FitContext) -> FitResult:
        settings, backbones = context.settings, [look_up(each) for each in self.backbones]
        if settings.time_limit or settings.quality != "balanced" or settings.device not in (None, "auto", "cpu"):
            raise SettingsError(
                "A named backbone runs once over every picture, on the CPU, so quality, time_limit and a GPU would "
                "change nothing. Leave them out, or leave backbone out."
            )
        if settings.local_weights and not any(each.weights for each in backbones):
            raise SettingsError(f"{backbones[0].name} loads its own weights, so weights= would be ignored.")
        largest = max((each.preset for each in backbones), key=lambda preset: preset.input_shape)
        stored = context.completed(largest).plain()
        wanted = [context.completed(each.preset) for each in backbones]
        if len({(each.fit or "squash", bool(each.grey)) for each in wanted}) > 1:
            raise SettingsError(
                "These backbones crop or colour a picture differently, and all must share one. "
                "Choose it, as in preset='squash:224'."
            )
        sides = [round(np.prod(each.preset.input_shape[1:]) ** 0.5) for each in backbones]
        extractors = [extractor_for(context, each, stored, side) for each, side in zip(backbones, sides, strict=True)]
        fit = FrozenFit(context, extractors)
        return fit.result(fit.first)


@dataclass(frozen=True)
class Solved:
    """A head, or a cascade that starts with it. The held-out scores are those of the whole."""

    extractors: list[Extractor]
    features: Features
    """Of every training picture, for the extractors that `head` uses."""
    head: Head
    held_out: Floats
    cluster_held_out: Floats
    cascade: Cascade | None = None


class FrozenFit:
    """Reads the pictures, and solves a `first` head. Further backbones can then be added to it."""

    def __init__(self, context: FitContext, extractors: list[Extractor], *, test_all: bool = False) -> None:
        self._context, self.stored, self._solved = context, extractors[0].stored, 0
        self.train, self.val = context.read(self.stored)
        if context.settings.validation:
            self.train, self.val = context.held_out(self.train, self.val)
        features = [each.features(self.train, context.processes) for each in extractors]
        self._started, self.seconds_to_solve = time.monotonic(), 0.0
        values, groups = context.labels(self.train), self.train.groups
        clusters = context.processes.on_rank_zero(lambda: scene_clusters(features, context.task.strata(values), groups))
        # Clusters are for choosing between backbones. With `fast` there is one, and they only cost it accuracy.
        weight = 0 if context.settings.quality == "fast" else CLUSTER_WEIGHT
        self.labels = Labels(context.task, len(context.classes), values, groups, clusters, weight)
        head = self._head(features, self.labels, test_all)
        self.first = Solved(extractors, features, head, head.held_out, head.cluster_held_out)

    @cached_property
    def repeats_scenes(self) -> bool:
        return repeats_scenes(self._context, self.first.head, self.first.features, self.labels)

    def loss(self, solved: Solved) -> float:
        return self.labels.loss(solved.held_out, solved.cluster_held_out)

    def with_backbones(self, added: list[Extractor], chosen: NDArray[np.intp], threshold: float) -> Solved:
        """They see the `chosen` pictures, and later those whose margin is below `threshold`."""
        first, pictures = self.first, self.train.subset(chosen)
        extractors = first.extractors + added
        features: list[Mapping[str, Indexable]] = [
            {name: Selection(values, chosen) for name, values in each.items()} for each in first.features
        ]
        features += [each.features(pictures, self._context.processes) for each in added]
        strong = self._head(features, self.labels[chosen], test_all=True, weak=len(first.features))
        if np.isinf(threshold) and len(chosen) == len(self.train):
            return Solved(extractors, features, strong, strong.held_out, strong.cluster_held_out)
        cascade, (held_out, by_cluster) = cascade_of(first.head, strong, chosen, self.labels, threshold)
        return Solved(extractors, first.features, first.head, held_out, by_cluster, cascade)

    def result(self, solved: Solved) -> FitResult:
        context, tested = self._context, np.flatnonzero(~np.isnan(solved.held_out[:, 0]))
        bias, temperature = calibrated(context, solved.held_out, self.labels)
        model = self._classifier(solved, bias, temperature)
        if self.val:
            how = "These pictures also guided the choice of recipe."
            result = context.result(model, self.train, self.val, self._scores(solved, self.val) + bias, how)
        else:
            held, scores = self.train.subset(tested), solved.held_out[tested] + bias
            cautions = [scenes_caution(context, solved.cluster_held_out, self.labels)] if self.repeats_scenes else []
            result = context.result(model, self.train, held, scores, LEFT_OUT_IN_TURN, cautions)
        self._solved, started, self._started = self._solved + 1, self._started, time.monotonic()
        self.seconds_to_solve = self._started - started
        tell_callbacks(context, result, self._solved, self.seconds_to_solve)
        return result

    def _head(self, features: Features, labels: Labels, test_all: bool, weak: int = 0) -> Head:
        seed = self._context.settings.seed
        return self._context.processes.on_rank_zero(
            lambda: fit_head(features, labels, weak=weak, seed=seed, test_all=test_all)
        )

    def _scores(self, solved: Solved, pictures: DecodedImages) -> Floats:
        """What the model's graph computes, but from cached features."""

        def of(head: Head, pictures: DecodedImages) -> Floats:
            features = [
                each.features(pictures, self._context.processes) if number in head.embedding.backbones else {}
                for number, each in enumerate(solved.extractors)
            ]
            return head.scores(features, range(len(pictures)))

        scores = of(solved.head, pictures)
        if cascade := solved.cascade:
            doubted = np.flatnonzero(self._context.task.margins(scores) < cascade.threshold)
            scores[doubted] = cascade.mixed(scores[doubted], of(cascade.strong, pictures.subset(doubted)))
        return scores

    def _classifier(self, solved: Solved, bias: Floats, temperature: float) -> Classifier:
        head, cascade, dataset = solved.head, solved.cascade, self.train.dataset
        always = sorted(head.embedding.backbones)
        in_doubt = sorted(cascade.strong.embedding.backbones - set(always)) if cascade else []
        recipe = f"frozen {' and '.join(str(solved.extractors[at]) for at in always)}"
        if in_doubt:
            recipe += f" and, where that is unsure, {' and '.join(str(solved.extractors[at]) for at in in_doubt)}"
        card = Card(
            classes=self._context.classes,
            architecture=" + ".join([*(solved.extractors[at].backbone.name for at in always + in_doubt), KERNEL_HEAD]),
            provider=None,
            input_shape=self.stored.input_shape,
            preset=self.stored,
            decoding=dataset.decoding,
            own_loader=dataset.loader is not None,
            temperature=temperature,
            recipe=f"{recipe}, with a kernel head solved on {len(self.train):,} pictures",
        )
        frames = blank_frames(self.stored)
        of_frames = [each.run(frames) if at in always else {} for at, each in enumerate(solved.extractors)]
        blanks = head.embedding.of(of_frames, range(len(frames)))
        by_cluster = solved.cluster_held_out + bias if not self.val and self.repeats_scenes else None
        return Classifier(
            card=card,
            network=classifier_graph(solved.extractors, head, cascade, bias, self._context.task),
            familiarity=familiarity_of(head, solved.features, self.labels, solved.held_out + bias, by_cluster, blanks),
            training_weights=training_weights(self.labels, head, cascade),
            loader=dataset.loader,
        )
