"""Everything about a model that is not an array."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from visionkit.core.task import SINGLE_LABEL, Task
from visionkit.data.decode import Decoding
from visionkit.metrics.history import History
from visionkit.transforms import Preset


@dataclass(frozen=True, kw_only=True)
class Card:
    """What travels with a model's weights.

    Attributes:
        classes: The class names, in output order.
        architecture: The network's name.
        provider: The package that builds the network by that name; None if none does.
        input_shape: The network's channels, height and width.
        preset: The preprocessing; None if it is the user's own transform.
        decoding: The decoder's settings.
        own_loader: Whether pictures were read by the user's own loader.
        temperature: Divides the logits, to make the probabilities honest.
        recipe: One line on how the model was made.
        history: The course of training.
    """

    classes: list[str]
    architecture: str
    provider: str | None
    input_shape: tuple[int, int, int]
    preset: Preset | None
    decoding: Decoding
    own_loader: bool = False
    temperature: float = 1.0
    recipe: str = ""
    history: History = field(default_factory=History)

    @property
    def task(self) -> Task:
        return SINGLE_LABEL

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "preset": self.preset and self.preset.to_dict(),
            "decoding": asdict(self.decoding),
            "history": self.history.to_dict(),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        classes, temperature = data["classes"], float(data["temperature"])
        if not isinstance(classes, list) or len({name for name in classes if isinstance(name, str)}) != len(classes):
            raise ValueError("classes must be a list of different names")
        if not temperature > 0:
            raise ValueError("the temperature must be above 0")
        decoding = data["decoding"] | {"background": tuple(data["decoding"]["background"])}
        channels, height, width = data["input_shape"]
        return cls(
            classes=classes,
            architecture=str(data["architecture"]),
            provider=data["provider"],
            input_shape=(channels, height, width),
            preset=data["preset"] and Preset.from_dict(data["preset"]),
            decoding=Decoding(**decoding),
            own_loader=bool(data["own_loader"]),
            temperature=temperature,
            recipe=str(data["recipe"]),
            history=History.from_dict(data["history"]),
        )
