"""Everything about a model that is not an array."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from visionkit.core.task import SINGLE_LABEL, TASKS, Answers, Array, Task
from visionkit.data.decode import Decoding
from visionkit.metrics.evaluation import by_index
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
        loader_takes_pictures: Whether training gave that loader pictures in memory. Otherwise it gets only paths.
        task: Whether a picture has one class or several tags.
        thresholds: By name, the probability from which a class is the answer.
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
    loader_takes_pictures: bool = False
    task: Task = SINGLE_LABEL
    thresholds: dict[str, float] = field(default_factory=dict)
    temperature: float = 1.0
    recipe: str = ""
    history: History = field(default_factory=History)

    @property
    def needs_thresholds(self) -> bool:
        """Whether the answer is anything but the likeliest class."""
        return bool(self.thresholds) or self.task is not SINGLE_LABEL

    def answers(self, probabilities: Array) -> Answers:
        return self.task.answers(probabilities, by_index(self.thresholds, self.classes))

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {
            "preset": self.preset and self.preset.to_dict(),
            "task": self.task.name,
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
        thresholds = {name: float(value) for name, value in dict(data.get("thresholds", {})).items()}
        if not all(name in classes and 0 <= value <= 1 for name, value in thresholds.items()):
            raise ValueError("thresholds must be probabilities, for classes that the model has")
        if (task := data.get("task", SINGLE_LABEL.name)) not in TASKS:
            raise ValueError(f"there is no task {task!r}")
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
            loader_takes_pictures=bool(data.get("loader_takes_pictures")),
            task=TASKS[task],
            thresholds=thresholds,
            temperature=temperature,
            recipe=str(data["recipe"]),
            history=History.from_dict(data["history"]),
        )
