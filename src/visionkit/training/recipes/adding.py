"""Add pictures and classes to a frozen model. Its landmarks stand in for the pictures that it was trained on."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from visionkit.backbones.extractor import BATCH
from visionkit.base.progress import say
from visionkit.base.text import counted, some_of
from visionkit.classifier.model import Classifier
from visionkit.classifier.seen import recognised
from visionkit.data.cache import CachedStep, cached_rows
from visionkit.data.reading import DecodedImages
from visionkit.errors import ModelError, SettingsError
from visionkit.heads.adding import Added, with_pictures
from visionkit.heads.blank_frames import blank_frames
from visionkit.heads.embedding import Floats
from visionkit.heads.saved import VECTORS, read_heads, training_weights, with_heads, with_vectors
from visionkit.runtime.onnx_model import OnnxModel
from visionkit.runtime.onnx_runtime import OnnxRuntime
from visionkit.training.context import FitContext, FitResult
from visionkit.training.recipes.finishing import (
    LEFT_OUT_IN_TURN,
    calibrated,
    familiarity_of,
    repeats_scenes,
    scenes_caution,
    tell_callbacks,
)
from visionkit.transforms import Preset


@dataclass(frozen=True)
class AddingRecipe:
    """The backbones and the embedding stay, and each head is solved again on the old and the new vectors."""

    earlier: Classifier

    def fit(self, context: FitContext) -> FitResult:
        started, earlier = time.monotonic(), self.earlier
        _require_obeyable(context, earlier)
        try:
            saved = read_heads(earlier.network, earlier.training_weights, context.task, len(earlier.classes))
        except (ValueError, KeyError, IndexError) as error:
            raise ModelError("This model's head can't be read, so nothing can be added to it. Train anew.") from error
        train, val = context.read(earlier.card.preset)
        if context.settings.validation:
            train, val = context.held_out(train, val)
        _announce(context, earlier, len(train))
        vectors = _outputs(context, with_vectors(earlier.network), train, VECTORS[: len(saved.heads)])
        values, groups, given_again = context.labels(train), train.groups, recognised(earlier.seen, train)["fitted"]
        classes, seed = len(context.classes), context.settings.seed
        added = context.processes.on_rank_zero(
            lambda: with_pictures(saved, vectors, classes, values, groups, given_again, seed)
        )
        counts = added.labels.targets[: -len(train)].sum(axis=0)
        context.earlier_counts = dict(zip(context.classes, map(int, counts), strict=True))
        bias, temperature = calibrated(context, added.held_out, added.labels)
        repeats = not val and repeats_scenes(context, added.head, added.features, added.labels[added.rows])
        model = self._classifier(context, added, bias, temperature, repeats)
        if val:
            [logits] = _outputs(context, model.network, val, ["logits"])
            result = context.result(model, train, val, logits, "These pictures took no part in the fit.")
        else:
            result = _left_out_in_turn(context, model, train, added, bias, repeats)
        tell_callbacks(context, result, 1, time.monotonic() - started)
        return result

    def _classifier(
        self, context: FitContext, added: Added, bias: Floats, temperature: float, repeats: bool
    ) -> Classifier:
        card = replace(
            self.earlier.card,
            classes=context.classes,
            decoding=context.train.decoding,
            own_loader=context.train.loader is not None,
            thresholds={},
            temperature=temperature,
            recipe=re.sub(r"[\d,]+ pictures$", f"{len(added.held_out):,} pictures", self.earlier.card.recipe),
        )
        head, rows = added.head, added.rows
        held_out, by_cluster = added.held_out[rows] + bias, added.cluster_held_out[rows] + bias if repeats else None
        blanks = self.earlier.runtime(blank_frames(card.preset or Preset()))["features"]
        return Classifier(
            card=card,
            network=with_heads(self.earlier.network, head, added.cascade, bias),
            familiarity=familiarity_of(head, added.features, added.labels[rows], held_out, by_cluster, blanks),
            training_weights=training_weights(added.labels, head, added.cascade, rows),
            loader=context.train.loader,
        )


def _left_out_in_turn(
    context: FitContext, model: Classifier, train: DecodedImages, added: Added, bias: Floats, repeats: bool
) -> FitResult:
    """An old picture whose copies are not known is not scored, since they could flatter it."""
    labels = added.labels
    tested, first_new = (
        np.flatnonzero(~np.isnan(added.held_out[:, 0]) & (labels.groups >= 0)),
        len(labels.values) - len(train),
    )
    new, old = tested[tested >= first_new], tested[tested < first_new]
    how = f"{LEFT_OUT_IN_TURN} They cover {len(old):,} of the earlier model's {counted(first_new, 'picture')}."
    cautions = [scenes_caution(context, added.cluster_held_out, labels)] if repeats else []
    logits = added.held_out[np.r_[new, old]] + bias
    return context.result(model, train, train.subset(new - first_new), logits, how, cautions, labels.values[old])


def _require_obeyable(context: FitContext, earlier: Classifier) -> None:
    settings, own = context.settings, earlier.card.preset or Preset()
    asked = {
        **dict.fromkeys(settings.asking_for_the_loop(), True),
        "model": not isinstance(settings.model, Classifier | None),
        "preset": context.completed(own) != own,
        "transform": context.train.transform,
        "quality": settings.quality == "best",
        "time_limit": settings.time_limit,
        "device": settings.device not in (None, "auto", "cpu"),
    }
    if refused := [name for name, is_set in asked.items() if is_set]:
        raise SettingsError(
            "A frozen model keeps its backbones and its preprocessing, and runs once over the new pictures, on the "
            f"CPU. So it doesn't go with this {' and '.join(refused)}. Leave that out, or train anew."
        )


def _announce(context: FitContext, earlier: Classifier, count: int) -> None:
    added = context.classes[len(earlier.classes) :]
    say(f"Adding {counted(count, 'picture')}{f', and as new classes {some_of(added)}' * bool(added)}.")
    if added and context.task.multi_label:
        say("The earlier pictures count as lacking the new tags. If some have them, train anew on all the pictures.")
    if not context.task.multi_label and (lost := earlier.card.thresholds.keys() - set(context.settings.recall or ())):
        say(f"The threshold for {some_of(sorted(lost))} is not kept, since the probabilities change. Set it again.")


def _outputs(context: FitContext, network: OnnxModel, pictures: DecodedImages, names: Sequence[str]) -> list[Floats]:
    run = OnnxRuntime(network)
    shapes = run(pictures.pixels([0]))
    dtype = np.dtype([(name, np.float32, shapes[name].shape[1:]) for name in names])

    def compute(positions: list[int]) -> tuple[NDArray[Any], dict[int, str]]:
        outputs = run(pictures.pixels(positions))
        return np.array(list(zip(*(outputs[name] for name in names), strict=True)), dtype), {}

    step = CachedStep(title="Running the model", dtype=dtype, identity=None, compute=compute, batch=BATCH)
    rows = cached_rows(step, pictures.digests, context.processes)[0]
    return [rows.take(name, range(len(pictures))) for name in names]
