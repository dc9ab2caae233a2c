from dataclasses import replace

import pytest
import stamina
from stand_ins import standing_in

import visionkit as vk
from visionkit.collecting import web
from visionkit.plugins.registry import installed


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(web, "BUSY_WAIT", 0)
    monkeypatch.setenv("no_proxy", "*")
    with stamina.set_testing(True, attempts=web.ATTEMPTS):
        yield


@pytest.fixture
def server():
    with standing_in() as server:
        yield server


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def collect(server, out):
    """Collect with a built-in crawler from its stand-in."""

    def collect(name, query="cat", **options):
        crawler = replace(installed().find(vk.Crawler, name).record, pause=0)
        local = {"endpoint": f"{server.url}/{name}", "allow_private": True, "contact": "me@example.org"}
        return vk.collect(query, out, crawler=crawler, **local | options)

    return collect


@pytest.fixture
def fetch(server, out):
    """Collect these addresses, or paths of the stand-in, as one class."""

    def fetch(*addresses, **options):
        urls = [server.url + each if each.startswith("/") else each for each in addresses]
        crawler = vk.Crawler(name="given", search=lambda search: [vk.Candidate(url=url) for url in urls])
        return vk.collect("cat", out, crawler=crawler, **{"allow_private": True} | options).classes["cat"]

    return fetch
