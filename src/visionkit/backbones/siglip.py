"""Google's SigLIP image encoder, in timm's form."""

from pathlib import Path
from typing import Any

import safetensors
import timm
import torch

from visionkit.backbones.transformer import TransformerViews

# The places whose position codes stand out from the grid, and that the pooling attends to in every picture.
_REGISTERS = (41, 55, 56, 139, 140, 153, 167)
_HEAD_WIDTH = 64
_LAYERS = {
    "patch_embed.proj": "embeddings.patch_embedding",
    "norm": "post_layernorm",
    "attn_pool.proj": "head.attention.out_proj",
    "attn_pool.norm": "head.layernorm",
    "attn_pool.mlp.fc1": "head.mlp.fc1",
    "attn_pool.mlp.fc2": "head.mlp.fc2",
}
_BLOCK_LAYERS = {
    "norm1": "layer_norm1",
    "norm2": "layer_norm2",
    "attn.proj": "self_attn.out_proj",
    "mlp.fc1": "mlp.fc1",
    "mlp.fc2": "mlp.fc2",
}


def siglip(weights: Path) -> TransformerViews:
    return TransformerViews(timm_network(weights), _REGISTERS)


def timm_network(weights: Path) -> Any:
    """The file names its tensors as the transformers library does. A text encoder in it is never read."""
    with safetensors.safe_open(weights, "pt") as file:
        depth = sum(name.startswith("vision") and name.endswith("layer_norm1.bias") for name in file.keys())  # noqa: SIM118

        def tensor(name: str) -> torch.Tensor:
            found: torch.Tensor = file.get_tensor(f"vision_model.{name}").float()
            return found

        state = {"pos_embed": tensor("embeddings.position_embedding.weight")[None]}
        state["attn_pool.latent"], width = tensor("head.probe"), state["pos_embed"].shape[2]
        for kind in ("weight", "bias"):
            state |= {f"{ours}.{kind}": tensor(f"{theirs}.{kind}") for ours, theirs in _LAYERS.items()}
            pooling = tensor(f"head.attention.in_proj_{kind}")
            state[f"attn_pool.q.{kind}"], state[f"attn_pool.kv.{kind}"] = pooling[:width], pooling[width:]
            for number in range(depth):
                block, layer = f"blocks.{number}", f"encoder.layers.{number}"
                state |= {f"{block}.{a}.{kind}": tensor(f"{layer}.{b}.{kind}") for a, b in _BLOCK_LAYERS.items()}
                parts = [tensor(f"{layer}.self_attn.{part}_proj.{kind}") for part in "qkv"]
                state[f"{block}.attn.qkv.{kind}"] = torch.cat(parts)
    with torch.device("meta"):  # Random weights would only double the memory.
        network = timm.create_model(
            "vit_base_patch16_siglip_224", num_classes=0, depth=depth, embed_dim=width, num_heads=width // _HEAD_WIDTH
        )
    network.load_state_dict(state, assign=True)
    return network
