"""timm's MobileNetV3, read at several depths."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn


class MobileNetViews(nn.Module):
    """Late layers say what a picture shows, middle ones its texture, and a 3×3 grid where things are."""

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
        views["layout/0"] = F.avg_pool2d(F.interpolate(stages[4], (14, 14), mode="bilinear"), 6, 4)
        return {name: values.flatten(1) for name, values in views.items()}
