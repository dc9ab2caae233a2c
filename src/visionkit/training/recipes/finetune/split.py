"""A set of pictures as the loop sees it, and a network's answers for all of them."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from visionkit.base.process_group import ProcessGroup
from visionkit.models.tracing import logits_and_features
from visionkit.training.recipes.finetune.batches import BatchSource, Indices

_CPU_VALUES_AT_ONCE, _GPU_BATCH = 2**20, 256


def mixed_precision(device: str) -> AbstractContextManager[Any]:
    if not device.startswith("cuda"):
        return nullcontext()
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast("cuda", torch.bfloat16 if native else torch.float16)


@dataclass(frozen=True)
class Split:
    batches: BatchSource
    labels: NDArray[np.int64]
    device: str
    processes: ProcessGroup

    def __len__(self) -> int:
        return len(self.labels)

    @torch.no_grad()
    def answers(self, module: nn.Module, indices: Indices | None = None) -> tuple[NDArray[Any], NDArray[Any]]:
        """Logits and features, without augmentation. The processes share the work; each picture counts once."""
        module.eval()
        indices = np.arange(len(self)) if indices is None else indices
        mine = indices[self.processes.share(len(indices))]
        size = _GPU_BATCH
        if self.device == "cpu":
            size = min(size, max(4, _CPU_VALUES_AT_ONCE // self.batches(indices[:1], None).numel()))
        parts = []
        for start in range(0, len(mine), size):
            batch = self.batches(mine[start : start + size], None)
            with mixed_precision(self.device):
                parts.append([each.float().cpu().numpy() for each in logits_and_features(module, batch)])
        logits, features = zip(*(part for theirs in self.processes.gather(parts) for part in theirs), strict=True)
        return np.concatenate(logits), np.concatenate(features)
