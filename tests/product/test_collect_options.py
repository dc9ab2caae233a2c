"""Every option of `collect` has its own effect. Each crawler asks a stand-in on loopback."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import click
import pytest
from click.testing import CliRunner
from stand_ins import manifest, standing_in

import visionkit as vk
from visionkit.cli import main
from visionkit.collecting import run
from visionkit.plugins.registry import installed

BASE = "cat --out out --count 2 --allow-private"


def kept():
    return manifest(Path("out"))


def sent(header, text):
    return lambda server: any(text in request.headers.get(header, "") for request in server.requests)


def reaches_the_client(name, value):
    """Its effect is one of timing, which the tests of downloads hold."""
    return lambda server: getattr(run.open_web.call_args.args[0], name) == value


# Each row: the rest of the command line, the option's value, and what holds with the option and not without it.
EFFECTS = {
    "--out": (BASE, "other", lambda server: len(manifest(Path("other"))) == 2),
    "--crawler": (BASE, "baidu", lambda server: {entry["crawler"] for entry in kept()} == {"baidu"}),
    "--count": (BASE, "3", lambda server: len(kept()) == 3),
    "--licence": (BASE, "by-nc", lambda server: ["nc" in entry["licence"].lower() for entry in kept()] == [True] * 2),
    "--contact": (BASE, "me@example.org", sent("user-agent", "me@example.org")),
    "--token": (BASE, "word", sent("authorization", "Bearer word")),
    "--header": (BASE, "X-Note:word", sent("x-note", "word")),
    "--proxy": (BASE, "{second}", lambda server: len(kept()) == 2 and not server.requests),
    "--endpoint": (BASE, "{second}/openverse", lambda server: len(kept()) == 2 and not server.requests),
    "--allow-private": ("list.txt --crawler urls --out out", "", lambda server: len(kept()) == 1),
    "--connections": (BASE, "7", reaches_the_client("connections", 7)),
    "--timeout": (BASE, "7", reaches_the_client("timeout", 7)),
    "--max-bytes": (BASE, "100", lambda server: server.asked("/p/") and not kept()),
    "--max-pixels": (BASE, "100", lambda server: server.asked("/p/") and not kept()),
    "--encoding": ("gbk.txt --crawler urls --out out --allow-private", "gbk", lambda server: len(kept()) == 1),
}


def test_every_option_is_in_the_table():
    options = {each.opts[0] for each in main.get_command(None, "collect").params if isinstance(each, click.Option)}
    assert options == set(EFFECTS)


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("option", EFFECTS)
def test_an_option_has_its_effect(option, given, tmp_path, monkeypatch):
    rest, value, holds = EFFECTS[option]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv("VISIONKIT_CONTACT", raising=False)
    monkeypatch.setattr(run, "open_web", Mock(wraps=run.open_web))
    with standing_in() as server, standing_in() as second:
        server.results = 6

        def from_the_stand_in(query, crawler, collect=run.collect, **options):
            real = installed().find(vk.Crawler, crawler).record
            local = replace(real, pause=0, endpoint=real.endpoint and f"{server.url}/{crawler}")
            return collect(query, crawler=local, **options)

        monkeypatch.setattr(run, "collect", from_the_stand_in)
        Path("list.txt").write_text(f"{server.url}/a.jpg\n")
        Path("gbk.txt").write_text(f"{server.url}/啊啊啊猫.jpg\n", "gbk")
        line = f"collect {rest} {option} {value.format(second=second.url)}" if given else f"collect {rest}"
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert bool(holds(server)) == given, result.output
