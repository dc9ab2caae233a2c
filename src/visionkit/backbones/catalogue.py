"""Backbones by name: the built-in ones, every timm model, and plugins'."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from visionkit.base.files import write_file
from visionkit.base.text import did_you_mean
from visionkit.core.backbone import Backbone, HubWeights
from visionkit.errors import ModelError, StorageError
from visionkit.models import catalogue as networks
from visionkit.plugins.registry import check_record, installed
from visionkit.transforms import Preset

if TYPE_CHECKING:
    from torch import nn


def look_up(name: str | Backbone) -> Backbone:
    """Built-ins come first and then timm, so that installing a plugin never changes what a name means."""
    if isinstance(name, Backbone):
        check_record(name, Backbone)
        return name
    provider, _, bare = name.removeprefix("timm/").rpartition(":")
    known = installed().all(Backbone)
    if provider == networks.TIMM or not (provider or bare in [each.record.name for each in known if each.built_in]):
        if backbone := _of_timm(bare):
            return backbone
        if provider or bare not in (names := [each.record.name for each in known]):
            near = did_you_mean(bare, networks.list_models() if provider else names + networks.list_models())
            raise ModelError(f"There is no backbone named {name!r}.{near} `visionkit plugins` lists them.")
    return installed().find(Backbone, name).record


def at_size(backbone: Backbone, size: tuple[int, int]) -> Backbone:
    """The backbone for pictures of this height and width, or of the nearest that it takes."""
    if step := backbone.stride:
        size = step * max(1, round(size[0] / step)), step * max(1, round(size[1] / step))
    build = replace(backbone.build, size=size) if isinstance(backbone.build, _Timm) else backbone.build
    return replace(backbone, build=build, preset=backbone.preset + Preset(size=size))


@dataclass(frozen=True)
class _Timm:
    name: str
    size: tuple[int, int]

    def __call__(self, weights: Path) -> nn.Module:
        return networks.create_timm(self.name, 0, (3, *self.size), weights)


def _of_timm(name: str) -> Backbone | None:
    """Asking timm imports torch, so its answer is remembered."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    key = hashlib.sha256(ascii([name, version("timm")]).encode()).hexdigest()[:24]
    path = Path(HF_ASSETS_CACHE, "visionkit", f"{key}.json")
    try:
        facts = json.loads(path.read_bytes())
    except (OSError, ValueError):
        import timm

        facts = None
        if timm.is_model(name):
            spec = networks.look_up(f"{networks.TIMM}:{name}")
            facts = [spec.name, networks.timm_weights(spec.name).repository, spec.preset.to_dict()]
        with suppress(StorageError):
            write_file(path, json.dumps(facts), durable=False)
    if facts is None:
        return None
    full_name, repository, preset = facts[0], facts[1], Preset.from_dict(facts[2])
    build = _Timm(full_name, preset.input_shape[1:])
    return Backbone(name=f"timm:{full_name}", build=build, preset=preset, weights=HubWeights(repository=repository))
