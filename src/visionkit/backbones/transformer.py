"""A timm vision transformer, read at several depths, that takes pictures of any size."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class TransformerViews(nn.Module):
    """The last block says what a picture shows, and earlier ones add its details and texture.

    `registers` are places in the grid that a network without a class token has learnt to use as scratch space.
    Resizing the grid's position codes would smear them, so they become tokens of their own.
    """

    def __init__(self, network: Any, registers: Sequence[int] = ()) -> None:
        super().__init__()
        self.network, (rows, columns) = network, network.patch_embed.grid_size
        first, codes = network.pos_embed.detach()[0].tensor_split([network.num_prefix_tokens])
        grid = codes.clone()
        for place in registers:
            grid[place] = codes[place - 1 if place % columns else place + 1]
        self.grid = nn.Buffer(grid.reshape(rows, -1))
        self.extra = nn.Buffer(first + network.cls_token.detach()[0] if len(first) else codes[list(registers)])
        self._content = float(bool(registers))
        for layer in network.modules():
            if hasattr(layer, "fused_attn"):
                layer.fused_attn = False  # Spelled out, it exports to fewer operations.

    def forward(self, pictures: Tensor) -> dict[str, Tensor]:
        network, extra = self.network, int(self.extra.shape[0])
        patches = network.patch_embed.proj(pictures)
        tokens = patches.flatten(2).transpose(1, 2)
        first = self.extra + tokens.mean(1, keepdim=True) * self._content
        tokens, means = torch.cat([first, tokens + self._position_codes(*patches.shape[2:])], 1), []
        for block in network.blocks:
            tokens = block(tokens)
            means.append(F.layer_norm(tokens[:, extra:], (network.embed_dim,)).mean(1))
        tokens, depth = network.norm(tokens), len(means) - 1
        return {
            "object/0": tokens[:, 0] if network.attn_pool is None else network.attn_pool(tokens),
            "object/1": F.layer_norm(tokens[:, extra:], (network.embed_dim,)).mean(1),
            "detail/0": means[depth * 5 // 6],
            "detail/1": means[depth * 2 // 3],
            "texture/0": means[depth // 2],
            "texture/1": means[depth // 4],
        }

    def _position_codes(self, height: int, width: int) -> Tensor:
        """Resized by two small products, which take far less time than resizing every channel."""
        rows, columns = self.network.patch_embed.grid_size
        down, across = (
            F.interpolate(torch.eye(old)[None, None].to(self.grid), (new, old), mode="bicubic")[0, 0]
            for old, new in ((rows, height), (columns, width))
        )
        codes: Tensor = across @ (down @ self.grid).reshape(height, columns, -1)
        return codes.flatten(0, 1)
