"""From a torch module to a network that runs without torch."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from visionkit.errors import ModelError
from visionkit.runtime.graph import OPSET, placeholder
from visionkit.runtime.onnx_model import OnnxModel, Weights
from visionkit.transforms import Preset
from visionkit.transforms.batches import scale


def logits_and_features(module: nn.Module, batch: Tensor) -> tuple[Tensor, Tensor]:
    """The features are what the last dense layer sees; a network that has none gives its logits."""
    seen: list[Tensor] = []
    hooks = [
        layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
        for layer in module.modules()
        if isinstance(layer, nn.Linear)
    ]
    try:
        logits: Tensor = module(batch)
    finally:
        for hook in hooks:
            hook.remove()
    return logits, seen[-1] if seen and seen[-1].ndim == 2 else logits


class _Whole(nn.Module):
    def __init__(self, module: nn.Module, preset: Preset | None) -> None:
        super().__init__()
        self.module, self.preset = module, preset

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        if self.preset:
            pictures = scale(self.preset, pictures.permute(0, 3, 1, 2).float().contiguous())
        logits, features = logits_and_features(self.module, pictures)
        return logits, features.clone()


class Traced:
    """A module's ONNX graph, traced once, which any later weights of the module fit."""

    def __init__(self, module: nn.Module, input_shape: tuple[int, int, int], preset: Preset | None) -> None:
        channels, height, width = input_shape
        example = torch.zeros(2, height, width, channels, dtype=torch.uint8) if preset else torch.zeros(2, *input_shape)
        self._model = traced(_Whole(module, preset), example, ["logits", "features"])

    def with_weights(self, weights: Weights) -> tuple[OnnxModel, Weights]:
        """The network, and the weights that only training needs."""
        named = {name: weights[name] for name in self._model.weights}
        return OnnxModel(self._model.graph, named), {
            name: array for name, array in weights.items() if name not in named
        }


def traced(wrapper: nn.Module, example: Tensor, outputs: list[str], *, any_size: bool = False) -> OnnxModel:
    """The graph of a module that gives a tuple. Its weights are those of `wrapper.module`, shared and not copied."""
    model = _export(wrapper.eval(), example, outputs, {0: "N", 2: "H", 3: "W"} if any_size else {0: "N"})
    graph, state = model.graph, wrapper.state_dict()
    used = {name for node in graph.node for name in node.input}
    weights = {name.removeprefix("module."): tensor.cpu().numpy() for name, tensor in state.items() if name in used}
    for values in (graph.input, graph.initializer, graph.value_info):
        for value in [each for each in values if each.name in state]:
            values.remove(value)
    graph.initializer.extend(placeholder(name, array) for name, array in weights.items())
    for node in graph.node:
        node.input[:] = [name.removeprefix("module.") if name in state else name for name in node.input]
        # These hold stack traces, with the paths of the user's machine.
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    return OnnxModel(model.SerializeToString(), weights)


def arrays_of(module: nn.Module) -> Weights:
    """A copy of the module's state."""
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_arrays(module: nn.Module, weights: Weights) -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    except RuntimeError as error:
        raise ModelError(f"These weights don't fit the network. {str(error)[:400]}") from error


def _export(whole: nn.Module, example: Tensor, outputs: list[str], axes: dict[int, str]) -> onnx.ModelProto:
    names: dict[str, Any] = {"input_names": ["pictures"], "output_names": outputs}
    with _hushed(), torch.no_grad():
        # The older exporter is twenty times as fast; the newer one knows more operations.
        with contextlib.suppress(RuntimeError):
            torch.onnx.export(
                whole,
                (example,),
                file := io.BytesIO(),  # type: ignore[arg-type]
                dynamo=False,
                export_params=False,
                do_constant_folding=False,
                opset_version=OPSET,
                dynamic_axes={"pictures": axes} | {name: {0: "N"} for name in outputs},
                **names,
            )
            return onnx.load_from_string(file.getvalue())
        try:
            program: Any = torch.onnx.export(
                whole, (example,), optimize=False, opset_version=OPSET, dynamic_shapes=[axes], **names
            )
        except RuntimeError as error:
            raise ModelError(
                f"This network can't be written as an ONNX graph, which prediction needs: {str(error)[:400]}"
            ) from error
    model: onnx.ModelProto = program.model_proto
    return model


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        yield
