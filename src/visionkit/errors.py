"""Every error that visionkit raises on purpose."""

from typing import Any


class VisionkitError(Exception):
    """Base of every error that is raised on purpose. The message gives the cause and the next step."""


class DataError(VisionkitError):
    """A dataset, label file or decisions file can't be used as it is."""


class ImageError(DataError):
    """One picture can't be read."""


class SettingsError(VisionkitError, ValueError):
    """An argument has a value that can't work."""


class ModelError(VisionkitError):
    """A network, its weights or a model folder can't be used."""


class WeightsError(ModelError):
    """Pretrained weights can't be found or downloaded."""

    @property
    def cause(self) -> str:
        """The message's first line, without the ways out."""
        return str(self).partition("\n")[0]


class TrainingError(VisionkitError):
    """Training can't go on."""


class DivergedError(TrainingError):
    """The loss stopped being a finite number. `model` is the `Classifier` of the last good epoch, if any."""

    model: Any = None


class StorageError(VisionkitError):
    """Something can't be written: the disk is full, the folder is read-only, or the place is taken."""


class PluginError(VisionkitError):
    """A plugin is missing, broken, or clashes with another."""


class CollectError(VisionkitError):
    """A picture service refused, or can't be reached."""
