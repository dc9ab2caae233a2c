"""The size at which each backbone sees the pictures."""

import math
from dataclasses import replace

from visionkit import transforms
from visionkit.backbones.builtin import MOBILENET
from visionkit.backbones.catalogue import at_size
from visionkit.backbones.extractor import Extractor
from visionkit.core.backbone import Backbone
from visionkit.core.policy import POLICY, usual_preset
from visionkit.training.context import FitContext
from visionkit.transforms import Preset


def cheap_extractor(context: FitContext, side: int) -> Extractor:
    """MobileNet, on pixels that later backbones will share."""
    stored = context.completed(usual_preset(context.usual_size, side)).plain()
    return extractor_for(context, MOBILENET, stored, side)


def extractor_for(context: FitContext, backbone: Backbone, stored: Preset, side: int) -> Extractor:
    """It sees the stored shape, in about `side`² pixels. A size of the user's holds unless it is too small to use."""
    asked, (_, height, width) = context.settings.chosen_preset or Preset(), stored.input_shape
    is_transformer = (backbone.stride or 1) > 1
    if asked.size or asked.fit == "own":
        least = POLICY.least_strong_size if is_transformer else POLICY.enlarged_size
        side = max(min(side, least), round(math.sqrt(height * width)))
    scale = 1 if math.isclose(side, math.sqrt(height * width), rel_tol=0.05) else side / math.sqrt(height * width)
    if is_transformer:  # A long picture must keep enough rows of patches.
        scale = max(scale, min(side, POLICY.least_strong_size) / min(height, width))
    backbone = at_size(backbone, (round(height * scale), round(width * scale)))
    # ImageNet's scaling is how people ask for what a pretrained network expects.
    if (asked.mean or asked.std) and Preset(mean=asked.mean, std=asked.std) != transforms.imagenet():
        backbone = replace(backbone, preset=backbone.preset + Preset(mean=asked.mean, std=asked.std))
    return Extractor(backbone, stored, context.settings.local_weights)
