from .contracts.architecture import Architecture as Architecture
from .contracts.crawler import Crawler as Crawler
from .contracts.label_format import LabelFormat as LabelFormat
from .errors import VisionkitError as VisionkitError
from .plugins.hooks import hookimpl as hookimpl
