"""What the user asks for is done or refused, and what goes wrong is called by its cause."""

import inspect
import os
import subprocess
import sys
import threading

import httpx2
import pytest
from stand_ins import manifest, picture, standing_in

import visionkit as vk
from visionkit.cli.collect import command
from visionkit.collecting import addresses
from visionkit.collecting.settings import WebSettings
from visionkit.collecting.summary import LeftOutError
from visionkit.collecting.web import open_web
from visionkit.errors import CollectError, DataError, SettingsError


def sent(name):
    return lambda server: server.asked("/openverse")[0].headers.get(name, "")


# For each option: a value, and what then shows that it was obeyed, or the error that it leads to.
OPTIONS = {
    "count": (3, lambda server: len(server.asked("/p/")) == 3),
    "licences": ("by-sa", lambda server: server.asked("/openverse")[0].params.get("license") == "by-sa"),
    "contact": ("you@example.org", lambda server: "you@" in sent("user-agent")(server)),
    "token": ("secret", sent("authorization")),
    "headers": ({"X-Key": "1"}, sent("x-key")),
    "proxy": ("no proxy", "proxy can't be used"),
    "endpoint": ("ftp://localhost", "must be an http"),
    "allow_private": (False, "private address"),
    "timeout": (1e-9, "not finished"),
    "max_bytes": (10, "more than 10 bytes"),
    "max_pixels": (10, "more than 10 pixels"),
    "encoding": ("gbk", "reads none"),
}


def test_the_table_has_every_option():
    options = set(inspect.signature(vk.collect).parameters) - {"query"}
    assert options == {each.name for each in command.params} - {"queries"}
    assert options == {*OPTIONS, "folder", "crawler", "connections"}  # These three have tests of their own.


@pytest.mark.parametrize("option", OPTIONS)
def test_an_option_is_obeyed_or_refused(collect, server, option):
    value, effect = OPTIONS[option]
    server.results = 4
    if isinstance(effect, str):
        with pytest.raises((CollectError, SettingsError), match=effect):
            collect("openverse", **{option: value})
    else:
        collect("openverse", **{option: value})
        assert effect(server)


def test_more_connections_download_together(fetch, server):
    together = threading.Barrier(10)
    paths = [f"/{n}" for n in range(10)]
    server.routes |= {path: lambda _, path=path: (together.wait(20), picture(path))[1] for path in paths}
    assert fetch(*paths, connections=10).added == 10


@pytest.mark.parametrize("options", [{"token": "secret"}, {"headers": {"Cookie": "a=1"}}])
def test_a_secret_that_no_host_would_get_is_refused(fetch, options):
    with pytest.raises(SettingsError, match="--endpoint"):
        fetch("/a", **options)


def test_a_crawler_asks_only_its_own_service(server, out):
    with standing_in() as other:
        crawler = vk.Crawler(name="a", endpoint=server.url, search=lambda search: search.get({}, path=other.url))
        with pytest.raises(SettingsError, match="leads elsewhere"):
            vk.collect("cat", out, crawler=crawler)
        assert not other.requests


def test_only_web_formats_are_decoded(fetch, server, out):
    kinds = ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "JPEG2000", "BMP"]
    server.routes |= {f"/{kind}": picture(kind, kind) for kind in kinds} | {"/heic": b"\0\0\0\x18ftypheic" + bytes(40)}
    result = fetch(*(f"/{kind}" for kind in kinds), "/heic")
    assert {path.suffix for path in out.glob("cat/*")} == {".jpg", ".png", ".gif", ".webp", ".avif"}
    assert ["not a JPEG" in each.detail for each in result.left_out] == [True] * 4


def test_a_refused_original_blocks_nothing_else():
    def respond(request):
        return httpx2.Response(429 if "Refused" in request.url.path else 200, content=b"picture")

    site = "https://upload.wikimedia.org/wikipedia/commons"
    with open_web(WebSettings(endpoint=None, allow_private=True), httpx2.MockTransport(respond)) as web:
        for refusals, other in [(1, "a/ab/Small.jpg"), (6, "thumb/a/ab/Cat.jpg/500px-Cat.jpg")]:
            for _ in range(refusals):
                with pytest.raises(LeftOutError, match="429"):
                    web.download(f"{site}/a/ab/Refused.jpg", bytes).result()
            assert web.download(f"{site}/{other}", bytes).result() == b"picture"


def test_openverse_takes_thumbnails_of_wikimedias_pictures():
    from visionkit.collecting.crawlers.openverse import OPENVERSE

    result = {"url": "https://upload.wikimedia.org/a.jpg", "thumbnail": "https://example.org/thumb/"}
    [found] = vk.testing.check_crawler(OPENVERSE, lambda params: {"results": [result], "page_count": 1})
    assert found.url == result["thumbnail"]


def test_a_socks_proxy_names_its_package(fetch, server, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    with pytest.raises(SettingsError, match="pip install socksio"):
        fetch("/a", proxy=server.url.replace("http", "socks5"))


def test_a_vpns_stand_in_address_is_called_so(fetch, monkeypatch):
    async def resolve(host):
        return ["198.18.0.7"]

    monkeypatch.setattr(addresses, "_resolve", resolve)
    with pytest.raises(CollectError, match=r"VPN.*--allow-private") as raised:
        fetch("/a", allow_private=False)
    assert "own network" not in str(raised.value)


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, file names are Unicode in every locale.")
def test_a_class_outside_the_locale(server, out):
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    options = ["--out", out, "--endpoint", f"{server.url}/openverse", "--allow-private", "--count", "1"]
    subprocess.run([sys.executable, "-m", "visionkit", "collect", "猫".encode(), *options], env=environment, check=True)
    assert server.asked("/openverse")[0].params["q"] == manifest(out)[0]["class"] == "猫"
    assert vk.open_dataset(out).classes == ["猫"]


def test_the_users_files_stay_as_they_are(fetch, out):
    fetch("/a")
    [edited] = out.glob("cat/*")
    (out / "manifest.jsonl").unlink()
    mine = [edited, out / f".{'x' * 32}.partial", out / f".{'x' * 64}.pending"]
    for path in mine:
        path.write_bytes(picture("mine"))
    fetch("/a")
    assert all(path.read_bytes() == picture("mine") for path in mine)
    for text in ('{"version": 1, "mine', '{"source": "a.jpg"}\n{"source'):
        (out / "manifest.jsonl").write_text(text)
        with pytest.raises(DataError, match="your own"):
            fetch("/b")
        assert (out / "manifest.jsonl").read_text() == text
