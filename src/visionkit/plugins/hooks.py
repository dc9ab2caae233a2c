"""The four hooks that a plugin may implement."""

from collections.abc import Iterable
from typing import Protocol

import pluggy

from visionkit.core.architecture import Architecture
from visionkit.core.backbone import Backbone
from visionkit.core.crawler import Crawler
from visionkit.core.label_format import LabelFormat

PROJECT = "visionkit"

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


class Hooks(Protocol):
    @_hookspec
    def visionkit_architectures(self) -> Iterable[Architecture]:
        """Return networks that can be built by name."""

    @_hookspec
    def visionkit_backbones(self) -> Iterable[Backbone]:
        """Return pretrained networks whose frozen features a head can be solved on."""

    @_hookspec
    def visionkit_crawlers(self) -> Iterable[Crawler]:
        """Return sources of candidate pictures."""

    @_hookspec
    def visionkit_label_formats(self) -> Iterable[LabelFormat]:
        """Return ways to read labels."""
