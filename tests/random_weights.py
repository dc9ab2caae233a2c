"""Random weights for the built-in backbones, so that no test has to download anything."""

import timm
import torch
from safetensors.torch import save_file

from visionkit.backbones.builtin import DINOV2, MOBILENET, SIGLIP


def siglip_state(width=128, depth=2):
    """A narrow, shallow SigLIP, with the tensor names of Google's file."""
    shapes = {"embeddings.patch_embedding": (width, 3, 16, 16), "post_layernorm": (width,), "head.layernorm": (width,)}
    blocks = [f"encoder.layers.{number}" for number in range(depth)]
    for block in [*blocks, "head"]:
        shapes |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
    for block in blocks:
        shapes |= {f"{block}.self_attn.{part}_proj": (width, width) for part in ("q", "k", "v", "out")}
        shapes |= {f"{block}.layer_norm{number}": (width,) for number in (1, 2)}
    shapes["head.attention.out_proj"] = (width, width)
    state = {f"{name}.bias": torch.zeros(shape[0]) for name, shape in shapes.items()}
    state |= {f"{name}.weight": torch.randn(s) * 0.05 if s[1:] else torch.ones(s) for name, s in shapes.items()}
    state["embeddings.position_embedding.weight"] = torch.randn(196, width) * 0.3
    state["head.probe"] = torch.randn(1, 1, width)
    state["head.attention.in_proj_weight"] = torch.randn(3 * width, width) * 0.05
    state["head.attention.in_proj_bias"] = torch.zeros(3 * width)
    return {f"vision_model.{name}": tensor for name, tensor in state.items()}


def write(folder):
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        mobilenet = timm.create_model(MOBILENET.weights.name, bn_momentum=1.0)
        # Without batch norm's statistics, a random network's deep activations vanish.
        mobilenet(torch.nn.functional.interpolate(torch.randn(32, 3, 6, 6) * 1.5, 96, mode="bilinear"))
        dinov2 = timm.create_model(DINOV2.weights.name, init_values=0.3)
        states = [mobilenet.state_dict(), dinov2.state_dict(), siglip_state()]
    for backbone, state in zip((MOBILENET, DINOV2, SIGLIP), states, strict=True):
        save_file(state, folder / f"{backbone.weights.name}.safetensors")
