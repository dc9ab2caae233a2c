import sys
from importlib.metadata import EntryPoint
from types import ModuleType, SimpleNamespace

import pytest
from click.testing import CliRunner

import visionkit as vk
from visionkit.cli import main
from visionkit.errors import PluginError
from visionkit.plugins import registry
from visionkit.plugins.registry import Registry

HOOK = "import visionkit as vk\n@vk.hookimpl\ndef visionkit_crawlers():\n    "


def providing(name, description=""):
    return f"{HOOK}return [vk.Crawler(name={name!r}, search=list, description={description!r})]"


def point(package, source):
    """An entry point of this package, whose module has this source."""

    def load():
        module = ModuleType(package)
        exec(source, vars(module))
        return module

    return SimpleNamespace(name="plugin", value=source, dist=SimpleNamespace(name=package), load=load)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import a_package_that_is_missing", "No module named 'a_package_that_is_missing'"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("def visionkit_crawlers(): return []", "hookimpl"),
        (HOOK.replace("crawlers", "crawler") + "return []", "unknown hook"),
        (HOOK.replace("()", "(extra)") + "return []", "extra"),
        (HOOK + "return 1 / 0", "ZeroDivisionError"),
        (HOOK + "return 7", "must return a list"),
        (HOOK + "return ['flickr']", "Crawler records, not 'flickr'"),
        (HOOK + "return [vk.Crawler(name='a', search=None)]", "must be a function"),
        (HOOK + "return [vk.Crawler(name='a', search=list)] * 2", "more than one Crawler"),
        (providing("a:b"), "without a colon"),
        (providing("a", None), "must be text"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_no_other(source, cause):
    known = Registry([point("before", providing("x")), point("broken", source), point("after", providing("y"))])
    (failure,) = known.failures
    assert failure.provider == "broken"
    assert cause in failure.cause
    assert [each.full_name for each in known.all(vk.Crawler)] == ["after:y", "before:x"]


@pytest.mark.parametrize("order", [("one", "two"), ("two", "one")])
def test_a_clash_is_never_settled_by_order(order):
    known = Registry(point(package, providing("same")) for package in order)
    with pytest.raises(PluginError, match="'one:same' or 'two:same'"):
        known.find(vk.Crawler, "same")
    assert known.find(vk.Crawler, "two:same").provider == "two"


@pytest.mark.parametrize("order", [("visionkit", "a-plugin"), ("a-plugin", "visionkit")])
def test_a_built_in_keeps_its_name(order):
    known = Registry(point(package, providing("same")) for package in order)
    assert known.find(vk.Crawler, "same").built_in
    assert known.find(vk.Crawler, "a-plugin:same").provider == "a-plugin"


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("flikr", "Did you mean 'flickr'"),
        ("absent:x", "package 'absent': install that"),
        ("photos:x", "There are: flickr"),
        ("broken:x", "There are: flickr. The plugin broken failed to load .*oops"),
    ],
)
def test_an_unknown_name_gets_advice(name, advice):
    known = Registry([point("photos", providing("flickr")), point("broken", "raise OSError('oops')")])
    with pytest.raises(PluginError, match=advice):
        known.find(vk.Crawler, name)


def test_the_command_lists_records_failures_and_clashes(monkeypatch):
    built_in = EntryPoint("visionkit", "visionkit.collecting.builtin", "visionkit")
    points = [built_in, point("rival", providing("urls", "red \x1b[31m")), point("broken", "1 / 0")]
    monkeypatch.setattr(registry, "installed", lambda: Registry(points))
    monkeypatch.setitem(sys.modules, "timm", None)  # importing it would fail
    result = CliRunner().invoke(main, ["plugins"])
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    assert sum("timm" in line for line in lines) == 2
    assert any(line.startswith("crawler baidu visionkit ") for line in lines)
    assert lines[-3:] == [
        "crawler urls rival red \\x1b[31m",
        "failed: broken: ZeroDivisionError: division by zero",
        "clash: more than one package provides the crawler urls; write urls or rival:urls",
    ]
