"""What the installed plugins provide. Built-ins arrive through the same entry points as anyone's."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Generic, TypeVar

import pluggy

from visionkit.base.text import did_you_mean, some_of
from visionkit.core.architecture import Architecture
from visionkit.core.backbone import Backbone
from visionkit.core.crawler import Crawler
from visionkit.core.label_format import LabelFormat
from visionkit.errors import PluginError
from visionkit.plugins.hooks import PROJECT, Hooks

Record = TypeVar("Record", Architecture, Backbone, Crawler, LabelFormat)

KINDS: dict[type[Any], tuple[str, str]] = {
    Architecture: ("architecture", "visionkit_architectures"),
    Backbone: ("backbone", "visionkit_backbones"),
    Crawler: ("crawler", "visionkit_crawlers"),
    LabelFormat: ("label format", "visionkit_label_formats"),
}
_FUNCTIONS = ("build", "search", "recognises", "read")


@dataclass(frozen=True)
class Provided(Generic[Record]):
    record: Record
    provider: str
    """The name of the package to install."""

    @property
    def built_in(self) -> bool:
        return self.provider == PROJECT

    @property
    def full_name(self) -> str:
        return f"{self.provider}:{self.record.name}"


@dataclass(frozen=True)
class Failure:
    provider: str
    cause: str


class Registry:
    """The records of some entry points. One that fails is noted, and stops no other."""

    def __init__(self, points: Iterable[EntryPoint]) -> None:
        self._provided: list[Provided[Any]] = []
        self.failures: list[Failure] = []
        for point in sorted(points, key=lambda point: (point.name, point.value)):
            provider = point.dist.name if point.dist else point.name
            try:
                self._add([Provided(record, provider) for record in _records_of(point.load())])
            except (Exception, SystemExit) as error:
                self.failures.append(Failure(provider, f"{type(error).__name__}: {error}"))
        self._provided.sort(key=lambda each: (not each.built_in, each.provider))

    def _add(self, provided: list[Provided[Any]]) -> None:
        """All of them or none. Two of one full name could never be told apart."""
        together = self._provided + provided
        for (kind, name), count in Counter((type(each.record), each.full_name) for each in together).items():
            if count > 1:
                raise ValueError(f"it has more than one {kind.__name__} named {name!r}")
        self._provided = together

    def all(self, kind: type[Record]) -> list[Provided[Record]]:
        """Built-ins first, in their own order; then plugins, by package name."""
        return [each for each in self._provided if isinstance(each.record, kind)]

    def clashes(self, kind: type[Record]) -> dict[str, list[Provided[Record]]]:
        """Each name that more than one package provides."""
        by_name: dict[str, list[Provided[Record]]] = {}
        for each in self.all(kind):
            by_name.setdefault(each.record.name, []).append(each)
        return {name: rivals for name, rivals in by_name.items() if len(rivals) > 1}

    def find(self, kind: type[Record], name: str) -> Provided[Record]:
        """Look up `name` or `package:name`. A built-in keeps its name; rival plugins need the package."""
        known = self.all(kind)
        found = [each for each in known if name in (each.record.name, each.full_name)]
        if len(found) == 1 or (found and found[0].built_in):
            return found[0]
        noun = KINDS[kind][0]
        if found:
            choices = " or ".join(repr(each.full_name) for each in found)
            raise PluginError(f"More than one package provides the {noun} {name!r}. Write {choices}.")
        names = [each.record.name for each in known]
        package = name.rpartition(":")[0]
        advice = did_you_mean(name, names) or f" There are: {some_of(names, 12)}."
        present = {each.provider for each in self._provided} | {each.provider for each in self.failures}
        if package and package not in present:
            advice = f" It comes from the package {package!r}: install that."
        broken = "".join(f" The plugin {each.provider} failed to load ({each.cause})." for each in self.failures)
        raise PluginError(f"There is no {noun} named {name!r}.{advice}{broken}")


@cache
def installed() -> Registry:
    """The registry of this environment, read on first use."""
    return Registry(entry_points(group=PROJECT))


def check_record(record: Any, kind: type) -> None:
    """Raise `TypeError` or `ValueError` for a record that nothing could use."""
    noun, hook = KINDS[kind]
    if not isinstance(record, kind):
        raise TypeError(f"{hook} must return {kind.__name__} records, not {record!r}")
    name, description = vars(record)["name"], vars(record)["description"]
    if not isinstance(name, str) or not name.strip() or ":" in name or not name.isprintable():
        raise ValueError(f"each {noun} needs a name, without a colon, not {name!r}")
    if not isinstance(description, str):
        raise TypeError(f"the description of the {noun} {name!r} must be text, not {description!r}")
    if kind is Backbone and not getattr(vars(record)["preset"], "size", None):
        raise ValueError(f"the backbone {name!r} needs a preset with a size, such as transforms.squash(224)")
    for field in _FUNCTIONS:
        if hasattr(record, field) and not callable(value := getattr(record, field)):
            raise TypeError(f"the {field} of the {noun} {name!r} must be a function, not {value!r}")


def _records_of(plugin: object) -> list[Any]:
    # A manager of its own for each plugin, because pluggy stops at the first one that fails.
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(Hooks)
    manager.register(plugin)
    manager.check_pending()
    records = []
    for kind, (_, hook) in KINDS.items():
        for result in getattr(manager.hook, hook)():
            if not isinstance(result, Iterable):
                raise TypeError(f"{hook} must return a list, not {result!r}")
            for record in result:
                check_record(record, kind)
                records.append(record)
    if not records:
        raise ValueError("it provides nothing; is each hook marked with @visionkit.hookimpl?")
    return records
