"""Networks by name: the built-in ones, every timm model, and plugins'."""

from __future__ import annotations

from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from visionkit import transforms
from visionkit.base.files import StrPath
from visionkit.base.text import did_you_mean
from visionkit.core.architecture import Architecture, InputShape
from visionkit.core.backbone import HubWeights
from visionkit.errors import ModelError, SettingsError, VisionkitError
from visionkit.models.weights import PINNED, weights_file
from visionkit.plugins.registry import installed
from visionkit.transforms import Preset

if TYPE_CHECKING:
    from timm.models import PretrainedCfg
    from torch import nn

TIMM = "timm"
# A few networks were trained far larger than a laptop can afford, and work well at the usual size.
_LARGEST_DEFAULT_SIDE, _USUAL_SIDE = 384, 224


@dataclass(frozen=True)
class ModelSpec:
    """A name resolved: who builds the network, and the input that it expects."""

    name: str
    provider: str
    preset: Preset
    pretrained: bool = False
    """Whether it can start from pretrained weights."""

    @property
    def full_name(self) -> str:
        return f"{self.provider}:{self.name}"


def look_up(name: str) -> ModelSpec:
    """Built-ins come first and then timm, so that installing a plugin never changes what a name means."""
    provider, _, bare = name.removeprefix("timm/").rpartition(":")
    registry = installed()
    ours = [each.record.name for each in registry.all(Architecture) if each.built_in]
    if provider == TIMM or (not provider and bare not in ours):
        import timm

        if timm.is_model(bare):
            config = timm_config(bare)
            return ModelSpec(
                f"{config.architecture}.{config.tag}".removesuffix(".None"), TIMM, _timm_preset(config), True
            )
        if provider or bare not in [each.record.name for each in registry.all(Architecture)]:
            near = did_you_mean(bare, list_models())
            raise ModelError(f"There is no network named {name!r}.{near} `visionkit models PATTERN` lists them.")
    found = registry.find(Architecture, name)
    channels, height, width = found.record.input_shape
    preset = transforms.squash((height, width)) + transforms.unit() + Preset(grey=channels == 1)
    preset += found.record.preset or Preset()
    return ModelSpec(found.record.name, found.provider, preset, found.record.build_pretrained is not None)


def create_model(
    name: str,
    *,
    num_classes: int,
    input_shape: InputShape | None = None,
    pretrained: bool = False,
    weights: StrPath | None = None,
    freeze: bool | float = False,
) -> nn.Module:
    """Build a network that turns a float `N×C×H×W` batch into `N×num_classes` logits.

    Args:
        name: A built-in network, any timm model, or a plugin's. See `list_models`.
        num_classes: The number of outputs.
        input_shape: `(channels, height, width)`; the network's usual one unless given.
        pretrained: Start a timm model, or a plugin's that has them, from its published weights.
        weights: A safetensors file that holds those weights, or a folder with `NAME.safetensors`.
        freeze: True trains only the last layer of such a model; a share such as 0.7 freezes that much of it,
            from the input on.
    """
    if not isinstance(num_classes, int) or num_classes < 1:
        raise SettingsError(f"num_classes must be a whole number from 1, not {num_classes!r}.")
    known = look_up(name)
    shape = input_shape or known.preset.input_shape
    if len(shape) != 3 or min(shape) < 1:
        raise SettingsError(f"input_shape must be (channels, height, width), not {shape}.")
    if known.provider == TIMM:
        file = Path(weights) if weights else None
        if (pretrained or file) and not (file and file.is_file()):
            file = weights_file(timm_weights(known.name), file)
        module = create_timm(known.name, num_classes, shape, file)
    elif weights or ((pretrained or freeze) and not known.pretrained):
        raise SettingsError(f"{name} has no pretrained weights that visionkit can load or freeze. Choose a timm model.")
    else:
        record = installed().find(Architecture, known.full_name).record
        try:
            module = ((pretrained and record.build_pretrained) or record.build)(num_classes, shape)
        except VisionkitError:
            raise
        except Exception as error:
            raise ModelError(f"{known.full_name} failed to build for the input {shape}: {error!r}") from error
    _freeze(module, freeze)
    return module


def list_models(pattern: str = "*") -> list[str]:
    """The names that `create_model` takes. `pattern` has wildcards such as `*`, or is a part of a name."""
    import timm

    registered = installed().all(Architecture)
    bare = [each.record.name for each in registered]
    names = [
        each.record.name
        if each.built_in or (bare.count(each.record.name) == 1 and not timm.is_model(each.record.name))
        else each.full_name
        for each in registered
    ]
    names += sorted({*timm.list_models(), *timm.list_pretrained()})
    pattern = pattern if set(pattern) & set("*?[") else f"*{pattern}*"
    return [name for name in names if fnmatchcase(name.lower(), pattern.lower())]


def timm_config(name: str) -> PretrainedCfg:
    import timm.models

    try:
        config = timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        near = did_you_mean(name, timm.list_pretrained())
        raise ModelError(f"timm has no weights named {name!r}.{near}") from None
    config.architecture = name.partition(".")[0]
    return config


def timm_arguments(name: str, input_shape: InputShape) -> dict[str, Any]:
    channels, height, width = input_shape
    return {"in_chans": channels} | ({"img_size": (height, width)} if timm_config(name).fixed_input_size else {})


def _timm_preset(config: PretrainedCfg) -> Preset:
    _, height, width = config.input_size
    size = (_USUAL_SIDE, _USUAL_SIDE) if max(height, width) > _LARGEST_DEFAULT_SIDE else (height, width)
    return transforms.squash(size) + Preset(
        mean=tuple(config.mean),
        std=tuple(config.std),
        resample="bilinear" if config.interpolation == "bilinear" else "bicubic",
    )


def timm_weights(name: str) -> HubWeights:
    if not (repository := (timm_config(name).hf_hub_id or "").partition("@")[0]):
        raise ModelError(f"{name} has no pretrained weights. To train it from scratch: --model {name} --weights none.")
    return PINNED.get(repository, HubWeights(repository=repository))


def create_timm(name: str, num_classes: int, shape: InputShape, weights: Path | None) -> nn.Module:
    import timm

    source = {"file": str(weights), "custom_load": False} if weights else None
    try:
        module: nn.Module = timm.create_model(
            name,
            pretrained=source is not None,
            pretrained_cfg_overlay=source,
            num_classes=num_classes,
            **timm_arguments(name, shape),
        )
    except Exception as error:  # Each of timm's networks refuses a shape or a file in its own way.
        raise ModelError(f"timm can't build {name} for the input {shape}: {str(error)[:300]}") from error
    if source and 0 < num_classes != timm_config(name).num_classes:
        # timm scales MobileNets' last layer by the class count, so with few classes it starts sure and wrong.
        for layer in _last_layers(module):
            layer.reset_parameters()
    return module


def _last_layers(module: Any) -> list[Any]:
    heads = module.get_classifier() if hasattr(module, "get_classifier") else module
    parts = [part for head in (heads if isinstance(heads, tuple) else [heads]) for part in head.modules()]
    layers = [part for part in parts if hasattr(part, "reset_parameters")]
    return layers[-1:] if heads is module else layers


def _freeze(module: Any, freeze: bool | float) -> None:
    if not 0 <= freeze <= 1:
        raise SettingsError(f"freeze is True, False, or a share from 0 to 1, not {freeze}.")
    if not freeze:
        return
    if hasattr(module, "group_matcher"):
        from timm.models import group_parameters

        blocks = sorted(group_parameters(module, module.group_matcher(coarse=False)).items())
        groups = [list(map(module.get_parameter, names)) for _, names in blocks]
    else:
        groups = [own for layer in module.modules() if (own := list(layer.parameters(recurse=False)))]
    for group in groups[: round(freeze * len(groups))]:
        for parameter in group:
            parameter.requires_grad_(False)
    for layer in _last_layers(module):
        layer.requires_grad_(True)
