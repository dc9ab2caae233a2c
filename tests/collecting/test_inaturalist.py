"""The example plugin's crawler."""

from dataclasses import replace
from pathlib import Path

import pytest
from stand_ins import manifest

import visionkit as vk

TAXA = [
    {"id": 1, "name": "Sciurus niger", "preferred_common_name": "Fox Squirrel", "matched_term": "Fox Squirrel"},
    {"id": 7, "name": "Vulpes vulpes", "preferred_common_name": "Red Fox", "matched_term": "Red Fox"},
]


@pytest.fixture
def crawler(monkeypatch, server):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/visionkit-wildlife")
    from visionkit_wildlife.inaturalist import INATURALIST

    return replace(INATURALIST, pause=0, endpoint=f"{server.url}/observations")


def test_it_passes_the_check(crawler, server):
    assert len(vk.testing.check_crawler(crawler, server.inaturalist)) == 12


def test_a_loose_name_is_an_error_that_offers_taxa(crawler, server, out):
    server.routes["/taxa"] = {"results": TAXA}
    with pytest.raises(vk.errors.CollectError, match=r"Sciurus niger.*Vulpes vulpes"):
        vk.collect("fox", out, crawler=crawler, allow_private=True)
    assert not server.asked("/observations")


def test_only_visible_photos_with_a_wanted_licence_are_taken(crawler, server, out, capsys):
    def photo(name, **facts):
        return {"url": f"{server.url}/{name}/square.jpg", "license_code": "cc-by"} | facts

    bad = [photo("a", hidden=True), photo("b", flags=[{"resolved": False}]), photo("c", license_code="cc-by-nc")]
    pages = {
        None: [{"id": 9, "photos": [*bad, photo("d"), photo("e")]}],
        "9": [{"id": 8, "photos": bad}, {"id": 5, "photos": [photo("f", flags=[{"resolved": True}])]}],
        "5": [],
    }
    server.routes |= {"/taxa": {"results": TAXA}, "/observations": lambda p: {"results": pages[p.get("id_below")]}}
    vk.collect("red fox", out, crawler=crawler, allow_private=True, licences="by")
    assert {entry["url"] for entry in manifest(out)} == {f"{server.url}/{name}/medium.jpg" for name in "df"}
    assert {(each.params["taxon_id"], each.params["photo_license"]) for each in server.asked("/obs")} == {
        ("7", "cc-by")
    }
    assert "Vulpes vulpes" in capsys.readouterr().err
