"""Get a network and its pictures ready for the loop."""

import math
from dataclasses import dataclass, replace

from torch import nn

from visionkit import transforms
from visionkit.data.reading import DecodedImages, read_pictures
from visionkit.models.split_frozen import cut_after_frozen
from visionkit.training.context import FitContext
from visionkit.training.recipes.finetune.batches import FrozenFront, OwnTransformBatches, PixelBatches, always_mirrored
from visionkit.training.recipes.finetune.linear_probe import fit_last_layer, light_is_harmless, mirror_is_harmless
from visionkit.training.recipes.finetune.optimization import is_default_from_scratch, is_plain
from visionkit.training.recipes.finetune.split import Split
from visionkit.training.recipes.finetune.trainable import TrainableModel
from visionkit.transforms import Preset

_FULL_AUGMENTATION_UP_TO = 1500


@dataclass(frozen=True)
class Setup:
    fitted: DecodedImages
    held: DecodedImages
    preset: Preset | None
    trained: nn.Module
    """The network, or the part that follows its frozen layers where those run apart."""
    train: Split
    val: Split
    probed: bool


def set_up(context: FitContext, trainable: TrainableModel, device: str) -> Setup:
    fitted, held = context.held_out(*context.read(trainable.preset))
    if trainable.preset is None:
        train, val = (
            Split(
                OwnTransformBatches(each, trainable.input_shape, device),
                context.labels(each),
                device,
                context.processes,
            )
            for each in (fitted, held)
        )
        return Setup(
            fitted, held, None, trainable.module, train, val, _probe(context, trainable, trainable.module, train)
        )
    preset = trainable.preset
    if preset.random_crop and context.val is None:
        held = read_pictures(held.dataset, preset.plain(), context.processes)
    may_augment = preset.leaves_augmentation_open and not is_plain(context.settings)
    if may_augment and is_default_from_scratch(context, trainable):
        preset += _augmentation_from_scratch(fitted)
    front, trained = _cut(context, trainable, PixelBatches(fitted, preset, device, trainable.layout))

    def split(pictures: DecodedImages, preset: Preset) -> Split:
        pixels = PixelBatches(pictures, preset, device, trainable.layout)
        return Split(front.batches(pixels) if front else pixels, context.labels(pictures), device, context.processes)

    train = split(fitted, preset)
    probed = _probe(context, trainable, trained, train)
    if probed and may_augment:
        mirroring = split(fitted, preset + transforms.mirror())
        mirrored = replace(mirroring, batches=always_mirrored(mirroring.batches))
        harmless = mirror_is_harmless(context.task, trained, train, mirrored)
        train, preset = mirroring if harmless else train, preset + Preset(mirror=harmless)
    return Setup(fitted, held, preset, trained, train, split(held, preset.plain()), probed)


def _augmentation_from_scratch(pictures: DecodedImages) -> Preset:
    """The preset for digits, and less of it for a large set, which has variety of its own."""
    strength = min(1.0, math.sqrt(_FULL_AUGMENTATION_UP_TO / len(pictures)))
    amounts = {name: round(value * strength, 3) for name, value in transforms.digits().to_dict().items() if value}
    return Preset(**amounts) + Preset(mirror=False, light=None if light_is_harmless(pictures) else 0)


def _cut(context: FitContext, trainable: TrainableModel, pixels: PixelBatches) -> tuple[FrozenFront | None, nn.Module]:
    """Running the frozen layers apart pays on a CPU. The user's own module runs whole, as in a plain loop."""
    frozen = any(not parameter.requires_grad for parameter in trainable.module.parameters())
    if frozen and trainable.provider and pixels.device == "cpu":
        # A trace fixes whatever `forward` does with `self.training`, and would so lose a plugin's dropout.
        training, parts = (cut_after_frozen(trainable.module.train(mode)) for mode in (True, False))
        if training and parts and str(training[1].graph) == str(parts[1].graph):
            return FrozenFront(parts[0], pixels, context.processes), parts[1]
    return None, trainable.module


def _probe(context: FitContext, trainable: TrainableModel, trained: nn.Module, train: Split) -> bool:
    layers = [layer for layer in trainable.module.modules() if isinstance(layer, nn.Linear)]
    if not (trainable.new_last_layer and not is_plain(context.settings) and layers):
        return False
    weights = context.task.class_weights(context.settings.balance, context.classes, train.labels)
    return fit_last_layer(context.task, trained, layers[-1], train, weights)
