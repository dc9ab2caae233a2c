import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import Reply, manifest

from visionkit.collecting.crawlers.baidu import parse_loosely, unscramble
from visionkit.collecting.licences import licence_code
from visionkit.errors import CollectError, DataError, SettingsError

SERVICES = ["openverse", "commons", "baidu"]


def first_entry(out, ending):
    return next(entry for entry in manifest(out) if ending in entry["url"])


@pytest.mark.parametrize(
    ("name", "key", "pages"),
    [
        ("openverse", "page", ["1", "2", "3"]),
        ("commons", "gsroffset", [None, "50"]),
        ("baidu", "pn", ["0", "30", "60"]),
    ],
)
def test_every_page_is_read_from_the_first(collect, server, name, key, pages):
    server.results = 55
    assert collect(name).added == 55
    assert [request.params.get(key) for request in server.asked(f"/{name}")] == pages


@pytest.mark.parametrize("name", SERVICES)
def test_no_more_is_asked_for_than_is_needed(collect, server, name):
    assert collect(name, count=3).added == 3
    assert len(server.requests) == 1 + 3


@pytest.mark.parametrize("name", SERVICES)
def test_no_results_is_not_an_error(collect, server, name):
    server.results = 0
    assert str(collect(name)) == "cat: 0 pictures (0 new) of 100 wanted"


@pytest.mark.parametrize(
    ("name", "reply", "cause"),
    [
        ("baidu", Reply({"antiFlag": 1, "message": "Forbid spider access"}), "Forbid spider access"),
        ("baidu", Reply(b""), "an empty answer"),
        ("baidu", Reply("<html>verify</html>"), "a web page"),
        ("baidu", Reply(status=302, headers={"Location": "http://127.0.0.1:1/captcha"}), "redirect to .*captcha"),
        ("openverse", Reply("<html>blocked</html>", 403), "HTTP 403"),
        ("openverse", Reply({"detail": "throttled"}, 429, {"Retry-After": 7200}), "7,200 s"),
        ("commons", Reply({"error": {"code": "badvalue", "info": "No such thing"}}), "No such thing"),
        ("commons", Reply("Set a User-Agent", 403), "Set a User-Agent"),
    ],
)
def test_a_refusal_is_reported_once_with_other_sources(collect, server, name, reply, cause):
    server.routes[f"/{name}"] = reply
    with pytest.raises(CollectError, match=f"(?s)refused.*{cause}.*another crawler: .*urls"):
        collect(name)
    assert len(server.requests) == 1


def test_a_refusal_keeps_what_came_before_it(collect, server, out):
    server.in_order("/openverse", server.openverse({"q": "cat", "page": 1, "page_size": 20}), Reply(status=403))
    with pytest.raises(CollectError, match="cat: 20 pictures"):
        collect("openverse")
    assert len(list(out.glob("cat/*"))) == 20


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("openverse", Reply(status=503, headers={"Retry-After": 0})),
        ("openverse", Reply(status=429, headers={"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"})),
        ("commons", Reply({"error": {"code": "maxlag", "info": "lagged"}}, headers={"Retry-After": 0})),
    ],
)
def test_a_busy_service_is_asked_again_but_not_for_ever(collect, server, name, reply):
    server.in_order(f"/{name}", *[reply] * 5)
    with pytest.raises(CollectError, match="refused"):
        collect(name)
    assert len(server.requests) == 3
    assert collect(name, count=1).added == 1


def test_an_unforeseen_answer_is_an_error_and_not_an_empty_result(collect, server):
    server.routes["/openverse"] = {"something": "else"}
    with pytest.raises(CollectError, match="failed on 'cat'"):
        collect("openverse")


def test_openverse_goes_past_a_short_page_and_stops_at_its_depth(collect, server):
    one = server.openverse({"q": "cat", "page": 1, "page_size": 1})
    server.routes["/openverse"] = one | {"page_count": 99}
    collect("openverse")
    assert server.asked("/openverse")[-1].params["page"] == "12"


def test_openverse_credits_and_licence_filter(collect, server, out):
    result = collect("openverse", count=3, licences="CC BY-SA,cc0")
    assert server.requests[0].params["license"] == "by-sa,cc0"
    assert result.classes["cat"].reasons == {"other or unknown licence": 2}
    entry = first_entry(out, "cat-0.jpg")
    assert [entry[key] for key in ("version", "title", "author", "licence", "page", "crawler", "query")] == [
        *(1, "A cat & more", "creator 0", "cc-by-sa-2.0", "https://example.org/p/0", "openverse", "cat")
    ]


def test_openverse_takes_the_thumbnail_of_a_huge_picture_or_a_drawing(collect, server):
    answer = server.openverse({"q": "cat", "page": 1, "page_size": 3}) | {"page_count": 1}
    answer["results"][0] |= {"width": 8000, "height": 6000}
    answer["results"][1] |= {"filetype": "svg"}
    server.routes["/openverse"] = answer
    collect("openverse")
    assert {request.path for request in server.requests[1:]} == {"/thumb/0/", "/thumb/1/", "/p/cat-2.jpg"}


def test_commons_takes_the_best_thumbnail_unaltered(collect, server, out):
    collect("commons", count=1)
    (entry,) = manifest(out)
    assert entry["url"] == f"{server.url}/p/0.jpg?utm_content=thumbnail"
    assert (entry["author"], entry["licence"]) == ("artist", "cc-by-sa-4.0")
    assert server.requests[0].headers["user-agent"].split()[1] == "(me@example.org)"


def test_commons_reads_a_category_and_skips_what_has_no_thumbnail(collect, server):
    pages = [{"title": "File:a"}, {"title": "File:b", "imageinfo": [{"thumberror": "failed"}]}]
    server.in_order("/commons", {"query": {"pages": pages}, "continue": {"gcmcontinue": "68"}})
    assert collect("commons", "Category:Cats").classes["Category_Cats"].added == 2
    assert server.requests[0].params["gcmtitle"] == "Category:Cats"


def test_commons_ends_at_its_deepest_offset(collect, server):
    server.routes["/commons"] = {"error": {"code": "cirrussearch-offset-too-large", "info": "too far"}}
    assert collect("commons").added == 0


def test_commons_needs_a_contact(collect, server):
    with pytest.raises(SettingsError, match="--contact"):
        collect("commons", contact=None)
    assert not server.requests


def test_baidu_classic_shape_with_bad_escapes(collect, server, out):
    collect("baidu", "阳台", count=1)
    (entry,) = manifest(out)
    assert server.requests[0].params["word"] == entry["class"] == "阳台"
    assert (entry["title"], entry["page"]) == ("a cat's C:\\", "http://example.com/p")


def test_baidu_newer_shape(collect, server, out):
    server.routes["/baidu"] = {"data": {"images": [{"thumburl": f"{server.url}/it/1", "titleShow": "a cat"}]}}
    assert collect("baidu").added == 1
    assert manifest(out)[0]["title"] == "a cat"


def test_baidu_has_no_licences_to_filter_by(collect):
    with pytest.raises(SettingsError, match="no licences"):
        collect("baidu", licences=["by"])


def test_unscrambling():
    assert unscramble("ippr_z2C$qAzdH3FAzdH3Fjxw4rsj_z&e3Bv54AzdH3Fw8_z&e3B3r2") == "http://example.com/a1.jpg"
    assert unscramble("https://example.com/a") == "https://example.com/a"


@given(st.text(st.sampled_from("\\'\"/u0a\n\x01猫")))
def test_repairing_escapes_never_damages_a_title(title):
    assert parse_loosely(json.dumps(title)) == title
    loose = json.dumps(title, ensure_ascii=False).replace("'", "\\'").replace("\\u0001", "\x01")
    assert parse_loosely(loose) == title


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("CC BY-SA 4.0", "by-sa"),
        ("cc-by-nc-nd-3.0-de", "by-nc-nd"),
        ("cc0-1.0", "cc0"),
        ("pd", "pdm"),
        ("Public domain", "pdm"),
        ("GFDL", "gfdl"),
    ],
)
def test_licence_spellings(name, code):
    assert licence_code(name) == code


def test_a_text_list_is_one_class_named_after_its_file(collect, server, tmp_path):
    path = tmp_path / "猫.txt"
    path.write_text(f"# a comment\nmistyped\n{server.url}/it/u=1,2\n\n {server.url}/b \n", encoding="utf-8-sig")
    result = collect("urls", path).classes["猫"]
    assert (result.added, result.reasons) == (2, {"not an http(s) address": 1})
    assert {request.path for request in server.requests} == {"/it/u=1,2", "/b"}


def test_a_table_gives_classes_and_credits(collect, server, tmp_path, out):
    rows = ["Class;Author;URL;License", *(f"{'猫狗'[n % 2]};x;{server.url}/{n};CC0" for n in range(5))]
    path = tmp_path / "list.csv"
    path.write_text("\n".join(rows), encoding="gbk")
    with pytest.raises(DataError, match="encoding"):
        collect("urls", path)
    result = collect("urls", path, encoding="gbk", count=2)
    assert {name: each.total for name, each in result.classes.items()} == {"猫": 2, "狗": 2}
    assert {(entry["author"], entry["licence"]) for entry in manifest(out)} == {("x", "CC0")}
    assert collect("urls", {"rest": path}, encoding="gbk").classes["rest"].added == 1


def test_a_table_without_a_header_has_addresses_and_labels(collect, server, tmp_path):
    path = tmp_path / "list.csv"
    path.write_text(f"../up,{server.url}/1\ncon,{server.url}/2\n")
    assert list(collect("urls", path).classes) == ["_.._up", "_con"]


def test_a_label_is_one_class_however_its_accent_is_stored(collect, server, tmp_path):
    path = tmp_path / "list.csv"
    path.write_text(f"caf\u00e9,{server.url}/1\ncafe\u0301,{server.url}/2\n", encoding="utf-8")
    assert {name: each.total for name, each in collect("urls", path).classes.items()} == {"café": 2}


@pytest.mark.parametrize("content", [None, "", "name,label\na.jpg,cat"])
def test_a_list_without_addresses_is_an_error(collect, tmp_path, content):
    path = tmp_path / "list.csv"
    if content is not None:
        path.write_text(content)
    with pytest.raises(DataError, match=r"list\.csv"):
        collect("urls", path)
