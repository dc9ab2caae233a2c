"""Every error that visionkit raises on purpose."""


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


class TrainingError(VisionkitError):
    """Training can't go on."""


class StorageError(VisionkitError):
    """Something can't be written: the disk is full, the folder is read-only, or the place is taken."""


class PluginError(VisionkitError):
    """A plugin is missing, broken, or clashes with another."""


class CollectError(VisionkitError):
    """A picture service refused, or can't be reached."""
