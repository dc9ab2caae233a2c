import gzip
import hashlib
import threading

import httpx2
import pytest
from stand_ins import Reply, manifest, picture, standing_in

from visionkit.collecting import hosts
from visionkit.errors import CollectError, SettingsError

WHOLE = picture("whole", size=(64, 64))


def endless():
    while True:
        yield bytes(10_000)


def redirect(to):
    return Reply(status=302, headers={"Location": to})


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply("<html>Not found</html>", headers={"Content-Type": "image/jpeg"}), "not a whole picture"),
        (Reply(b""), "not a whole picture"),
        (Reply(WHOLE[:-400]), "not a whole picture"),
        (Reply(iter([WHOLE[:-400]]), headers={"Content-Length": len(WHOLE)}), "download failed"),
        (Reply(endless()), "too large"),
        (Reply(iter([]), headers={"Content-Length": 10**12}), "too large"),
        (Reply(gzip.compress(bytes(10**7)), headers={"Content-Encoding": "gzip"}), "too large"),
        (Reply(picture("wide", size=(200, 200))), "too large"),
        (Reply(WHOLE, 404), "missing"),
        (Reply(endless(), 403), "refused by its host"),
        (Reply(status=500), "download failed"),
        (redirect("/bad.jpg"), "download failed"),
        (redirect("file:///picture.jpg"), "not an http(s) address"),
        (redirect("http://127.0.0.1:port/"), "not an http(s) address"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_answer_is_left_out_with_its_reason(fetch, server, out, reply, reason):
    server.routes["/bad.jpg"] = reply
    result = fetch("/bad.jpg", "/good.jpg", max_bytes=100_000, max_pixels=10_000)
    assert result.reasons == {reason: 1}
    assert [path.read_bytes() for path in out.glob("cat/*")] == [picture("/good.jpg")]


def test_a_slow_answer_meets_its_deadline_though_bytes_keep_coming(fetch, server):
    def drip():
        while not server.closing.wait(0.02):
            yield b"x"

    server.routes["/slow"] = Reply(drip())
    with pytest.raises(CollectError, match=r"not finished in 0\.2 s"):
        fetch("/slow", timeout=0.2)


@pytest.mark.parametrize("address", ["", "ftp://127.0.0.1/a", "data:,x", "http://", "http://127.0.0.1:99999/", "a\0"])
def test_only_web_addresses_are_fetched(fetch, address):
    assert fetch(address, "/good").reasons == {"not an http(s) address": 1}


def test_a_passing_fault_is_tried_again_and_a_redirect_is_followed(fetch, server):
    server.in_order("/a", Reply(status=502), Reply(status=429), redirect("b"))
    assert fetch("/a").added == 1
    assert [request.path for request in server.requests] == ["/a", "/a", "/a", "/b"]


def test_retry_after_and_the_pause_are_waited_out(collect, server, monkeypatch):
    held = []
    monkeypatch.setattr(hosts.Host, "hold", lambda self, seconds: held.append(seconds))
    server.in_order("/openverse", Reply(status=429, headers={"Retry-After": 39}))
    collect("openverse", count=1)
    assert held == [0, 39, 0]


def test_files_are_named_by_their_content(fetch, server, out):
    content = picture("a", "PNG")
    server.routes["/a.exe"] = Reply(content, headers={"Content-Disposition": 'attachment; filename="../x.jpg"'})
    fetch("/a.exe")
    assert manifest(out)[0]["file"] == f"cat/{hashlib.sha256(content).hexdigest()[:20]}.png"
    assert (out / manifest(out)[0]["file"]).read_bytes() == content


def test_copies_are_dropped(fetch, server):
    server.routes |= {"/a": picture("x", "PNG"), "/b": picture("x", "PNG"), "/c": picture("x", "PNG") + b"more"}
    result = fetch("/a", "/a", "/b", "/c")
    assert (result.added, result.reasons) == (1, {"copy": 3})


def test_as_many_downloads_run_at_once_as_allowed(fetch, server):
    together, running, most = threading.Barrier(3), [], []

    def meet(params):
        running.append(1)
        most.append(len(running))
        together.wait(10)
        running.pop()
        return picture(params["n"])

    server.routes["/a"] = meet
    assert fetch(*(f"/a?n={n}" for n in range(9)), connections=3).added == 9
    assert max(most) == 3


def test_wikimedia_has_two_connections_over_all_its_hosts():
    known = hosts.Hosts(8)
    upload, thumb, other = (
        known.of(httpx2.URL(scheme="https", host=name))
        for name in ("upload.wikimedia.org", "thumb.wikimedia.org", "notwikimedia.org")
    )
    assert upload is thumb
    assert (thumb.connections.value, other.connections.value) == (2, 8)


@pytest.mark.parametrize(("reply", "asked"), [(Reply(status=403), 5), (Reply(b"", 429, {"Retry-After": 9000}), 1)])
def test_a_host_that_refuses_is_left_alone_and_reported(fetch, server, reply, asked):
    server.routes["/no"] = reply
    with pytest.raises(CollectError, match=r"(?s)refused.*cat: 1 picture"):
        fetch("/good", *(f"/no?n={n}" for n in range(10)), connections=1)
    assert len(server.asked("/no")) == asked


def test_the_search_stops_when_its_pictures_are_refused(collect, server):
    server.results = 240
    server.routes |= {f"/p/cat-{n}.jpg": Reply(status=403) for n in range(240)}
    with pytest.raises(CollectError, match="pictures were refused"):
        collect("openverse")
    assert len(server.asked("/openverse")) <= 2


def test_secrets_go_to_the_service_only_and_cookies_to_nobody(collect, server):
    with standing_in() as other:
        server.routes["/p/cat-0.jpg"] = Reply(b"", 302, {"Location": f"{other.url}/a", "Set-Cookie": "id=1"})
        collect("openverse", count=2, connections=1, token="t", headers={"X-Key": "k", "Referer": "r"})
    for request in server.requests:
        assert (request.headers["authorization"], request.headers["x-key"]) == ("Bearer t", "k")
        assert "cookie" not in request.headers
    (elsewhere,) = other.requests
    assert not {"authorization", "x-key", "cookie"} & set(elsewhere.headers)
    assert elsewhere.headers["referer"] == "r"
    assert elsewhere.headers["user-agent"].startswith("visionkit/")


def test_requests_go_through_the_proxy(fetch, server, monkeypatch):
    monkeypatch.delenv("no_proxy")
    with standing_in() as proxy:
        assert fetch("/a", proxy=proxy.url).added == 1
    assert (len(proxy.requests), len(server.requests)) == (1, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"count": 0},
        {"timeout": -1},
        {"licences": ["mit"]},
        {"headers": {"X": "a\r\nY: b"}},
        {"token": "密"},
        {"proxy": "nonsense"},
        {"endpoint": "ftp://127.0.0.1/"},
    ],
)
def test_bad_settings_are_refused_before_anything_happens(collect, server, out, options):
    with pytest.raises(SettingsError):
        collect("openverse", **options)
    assert not server.requests
    assert not out.exists()
