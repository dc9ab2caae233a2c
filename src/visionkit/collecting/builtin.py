"""The built-in crawlers."""

from visionkit.collecting.crawlers.baidu import BAIDU
from visionkit.collecting.crawlers.commons import COMMONS
from visionkit.collecting.crawlers.openverse import OPENVERSE
from visionkit.collecting.crawlers.urls import URLS
from visionkit.core.crawler import Crawler
from visionkit.plugins.hooks import hookimpl


@hookimpl
def visionkit_crawlers() -> list[Crawler]:
    return [OPENVERSE, COMMONS, BAIDU, URLS]
