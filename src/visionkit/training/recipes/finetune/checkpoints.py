"""A checkpoint is a model folder. The last one also holds what resuming needs."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from visionkit.classifier.folder import CARD_FILE, read_folder, write_folder
from visionkit.classifier.model import Classifier
from visionkit.errors import ModelError
from visionkit.metrics.history import History
from visionkit.runtime.onnx_model import Weights
from visionkit.training.checkpoint_folders import remove_checkpoint
from visionkit.training.recipes.finetune.loop import Progress


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    kept: int
    planned_for: str
    optimizer: torch.optim.Optimizer
    classifier: Callable[[Weights, History], Classifier]

    def write(self, progress: Progress) -> None:
        """`last` is written last, so resuming after a kill repeats the epoch and writes the others again."""
        model, number = self.classifier(progress.last, progress.history), len(progress.history.epochs)
        is_best = progress.best is progress.last
        for name in ["best"] * is_best + [f"epoch-{number}"] * bool(self.kept):
            write_folder(self.folder / name, model.card, model.parts)
        if self.kept:
            remove_checkpoint(self.folder / f"epoch-{number - self.kept}")
        extra = {"optimizer": _flattened(self.optimizer), "plan": {"on_a_cpu": np.array([self.planned_for == "cpu"])}}
        extra |= {} if is_best else {"best": progress.best}
        write_folder(self.folder / "last", model.card, {**model.parts, **extra})

    def read(self, architecture: str) -> tuple[Progress, Weights] | None:
        """The last checkpoint and its optimiser's state, if there is one of this network."""
        if not (self.folder / "last" / CARD_FILE).exists():
            return None
        card, parts = read_folder(self.folder / "last", {"spare", "optimizer", "best"})
        if card.architecture != architecture:
            return None
        last = parts["weights"] | parts.get("spare", {})
        return Progress(card.history, last, parts.get("best", last)), parts.get("optimizer", {})

    def restore_optimizer(self, arrays: Weights) -> None:
        try:
            parameters = [each for group in self.optimizer.param_groups for each in group["params"]]
            state: dict[int, dict[str, Any]] = {}
            for name, value in {**json.loads(arrays["plain"].tobytes()), **arrays}.items():
                if name != "plain":
                    index, _, key = name.partition(".")
                    restored = _laid_out_like(parameters[int(index)], value) if name in arrays else value
                    state.setdefault(int(index), {})[key] = restored
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        except (LookupError, ValueError) as error:
            raise ModelError(f"The checkpoint in {self.folder} doesn't fit the optimiser: {error!r}.") from error


def begun_on(folder: Path, *, freeze_was_default: bool) -> tuple[str, str] | None:
    """The last checkpoint's network, and whether its defaults were those of "cpu" or "cuda", if that is known."""
    if not (folder / "last" / CARD_FILE).exists():
        return None
    card, parts = read_folder(folder / "last", {"plan"})
    if "plan" in parts:
        return card.architecture, "cpu" if parts["plan"]["on_a_cpu"][0] else "cuda"
    # Before checkpoints had a plan, only their description told: by default, a CPU alone freezes layers.
    if freeze_was_default and f"pretrained {card.architecture}" in card.recipe:
        return card.architecture, "cuda" if card.recipe.startswith("pretrained") else "cpu"
    return None


def _laid_out_like(parameter: torch.Tensor, array: np.ndarray) -> torch.Tensor:
    """Fused optimisers assume, without checking, that state has its parameter's memory layout."""
    tensor = torch.tensor(array)
    return torch.empty_like(parameter).copy_(tensor) if tensor.shape == parameter.shape else tensor


def _flattened(optimizer: torch.optim.Optimizer) -> Weights:
    """Tensors as arrays, and any other values as JSON in one more array."""
    values = {
        f"{index}.{key}": value
        for index, state in optimizer.state_dict()["state"].items()
        for key, value in state.items()
    }
    arrays = {name: value.cpu().numpy().copy() for name, value in values.items() if torch.is_tensor(value)}
    plain = json.dumps({name: value for name, value in values.items() if name not in arrays})
    return arrays | {"plain": np.frombuffer(plain.encode(), np.uint8)}
