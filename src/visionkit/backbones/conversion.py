"""From a backbone's torch module to an ONNX graph that is shown to give the same features."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from visionkit.backbones.quantise import quantised
from visionkit.core.backbone import Backbone
from visionkit.errors import ModelError, VisionkitError
from visionkit.models.tracing import traced
from visionkit.runtime.onnx_model import OnnxModel, Runtime
from visionkit.runtime.onnx_runtime import OnnxRuntime
from visionkit.runtime.torch_runtime import TorchRuntime
from visionkit.transforms import Preset

# The most that any output may differ from the float module's, as a share of its length.
FLOAT_TOLERANCE, QUANTISED_TOLERANCE = 0.002, 0.1


class Views(nn.Module):
    """A backbone's module, giving a tuple. `names` has the form `VIEW/NUMBER`."""

    def __init__(self, backbone: Backbone, weights: Path | None, example: NDArray[Any], seed: int = 0) -> None:
        super().__init__()
        try:
            with torch.random.fork_rng(devices=[]), torch.no_grad():
                torch.default_generator.manual_seed(seed)
                self.module = (backbone.build(weights) if weights else backbone.build()).eval()
                outputs = _named(self.module(torch.from_numpy(example)))
        except VisionkitError:
            raise
        except Exception as error:
            source = f" from {weights}" if weights else ""
            raise ModelError(f"The backbone {backbone.name} can't be built{source}: {error!r:.400}") from error
        for values in outputs.values():
            if (shape := tuple(getattr(values, "shape", ())))[:-1] != (len(example),) or not values.isfinite().all():
                raise ModelError(f"The backbone {backbone.name} must give finite N×D features, not the shape {shape}.")
        self.names = [name if "/" in name else f"{name}/0" for name in outputs]

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return tuple(values.clone() for values in _named(self.module(pictures)).values())


def convert(backbone: Backbone, weights: Path | None) -> OnnxModel:
    """In 8 bits where that keeps every output close, and else in floats."""
    _, height, width = backbone.preset.input_shape
    example = drawn_batch(backbone.preset, 2, (height, width))
    views = Views(backbone, weights, example)
    model = traced(views, torch.from_numpy(example), views.names, any_size=bool(backbone.stride))
    # Tracing follows one path through a module, so the check uses another count and, if it may, another size.
    batch = drawn_batch(backbone.preset, 3, (height, width + (backbone.stride or 0)))
    reference = TorchRuntime(views, views.names)
    if (small := quantised(model, example)) is not model and deviation(small, reference, batch) <= QUANTISED_TOLERANCE:
        return small
    if not deviation(model, reference, batch) <= FLOAT_TOLERANCE:
        raise ModelError(
            f"The ONNX graph of {backbone.name} gives other features than its module. Its forward must not branch "
            "on the pictures' values or count, or be random in eval mode."
        )
    return model


def deviation(model: OnnxModel, reference: Runtime, batch: NDArray[Any]) -> float:
    """The relative error of the worst output."""
    ours, theirs = OnnxRuntime(model)(batch), reference(batch)
    return float(np.max([np.linalg.norm(ours[name] - x) / (np.linalg.norm(x) + 1e-12) for name, x in theirs.items()]))


def _named(outputs: Any) -> dict[str, Any]:
    return outputs if isinstance(outputs, dict) else {"object": outputs}


def drawn_batch(preset: Preset, count: int, size: tuple[int, int]) -> NDArray[np.float32]:
    """Input with something of a photograph: broad light, sharp patches and fine grain."""
    rng, (factor, offset) = np.random.default_rng(count), preset.scaling

    def noise(cells: int, resample: Image.Resampling) -> NDArray[Any]:
        values = rng.normal(size=(count * len(factor), cells, cells)).astype(np.float32)
        return np.array([Image.fromarray(plane).resize(size[::-1], resample) for plane in values])

    smooth, sharp = Image.Resampling.BICUBIC, Image.Resampling.NEAREST
    pixels = (128 + 30 * noise(3, smooth) + 35 * noise(6, sharp) + 10 * noise(64, smooth)).clip(0, 255)
    return np.asarray(pixels.reshape(count, -1, *size) * factor + offset, np.float32)
