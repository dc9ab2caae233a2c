"""timm's MobileNetV3, read at several depths."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn


class MobileNetViews(nn.Module):
    """Late layers say what a picture shows, middle ones its texture, and a 3×3 grid where things are.

    A mean over the picture hides a small mark, so each channel's peak and spread are kept too.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network: Any = network

    def forward(self, pictures: Tensor) -> dict[str, Tensor]:
        network = self.network
        stages = [network.bn1(network.conv_stem(pictures))]
        for stage in network.blocks:
            stages.append(stage(stages[-1]))
        *middle, last = (F.adaptive_avg_pool2d(each, 1) for each in stages[3:])
        views = {"object/0": network.act2(network.conv_head(last)), "object/1": last}
        views |= {f"texture/{number}": pooled for number, pooled in enumerate(middle)}
        for number, (stage, mean) in enumerate(zip(stages[3:], [*middle, last], strict=True)):
            views[f"peak/{number}"] = F.adaptive_max_pool2d(stage, 1)
            if mean is not last:
                views[f"spread/{number}"] = (F.adaptive_avg_pool2d(stage * stage, 1) - mean * mean).relu().sqrt()
        views["layout/0"] = F.avg_pool2d(F.interpolate(stages[4], (14, 14), mode="bilinear"), 6, 4)
        return {name: values.flatten(1) for name, values in views.items()}
