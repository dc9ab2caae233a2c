"""The built-in crawlers."""

from visionkit.contracts.crawler import Crawler
from visionkit.plugins.hooks import hookimpl


@hookimpl
def visionkit_crawlers() -> list[Crawler]:
    return [Crawler(name="openverse")]
