"""The address guard. Requests go to a mock transport, or to the stand-in on loopback."""

import httpx2
import pytest

from visionkit.collecting import addresses
from visionkit.collecting.settings import WebSettings
from visionkit.collecting.summary import LeftOutError
from visionkit.collecting.web import open_web
from visionkit.errors import CollectError

PUBLIC = "93.184.215.14"


def resolving_to(*found):
    async def resolve(host):
        return list(found)

    return resolve


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.2", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.0.1", "100.64.0.1", "0.0.0.0"),
        *("224.0.0.1", "::1", "::", "fe80::1", "fd00::1", "fec0::1", "::ffff:10.0.0.1", "::10.0.0.1"),
        *("64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
)
def test_private_addresses(address):
    assert not addresses.is_public(address)


@pytest.mark.parametrize("address", [PUBLIC, f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}", "2606:2800::1"])
def test_public_addresses(address):
    assert addresses.is_public(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_result_may_not_lead_to_loopback(fetch, server, host):
    with pytest.raises(CollectError, match=r"(?s)private address.*--allow-private"):
        fetch(f"http://{host}:{server.server_port}/a", allow_private=False)
    assert not server.requests


def test_naming_an_endpoint_does_not_allow_private_pictures(collect, server):
    server.results = 2
    with pytest.raises(CollectError, match="2 private address"):
        collect("openverse", allow_private=False)
    assert [request.path for request in server.requests] == ["/openverse"]


def test_a_name_that_changes_its_address_is_caught_on_connecting(fetch, server, monkeypatch):
    monkeypatch.setattr(addresses, "_resolve", resolving_to(PUBLIC))
    with pytest.raises(CollectError, match="private address"):
        fetch("/a", allow_private=False)
    assert not server.requests


def test_a_redirect_may_not_lead_to_a_private_address():
    seen = []

    def answer(request):
        seen.append(request.url.host)
        return httpx2.Response(302, headers={"Location": "http://10.0.0.1/a"})

    with (
        open_web(WebSettings(endpoint=None), httpx2.MockTransport(answer)) as web,
        pytest.raises(LeftOutError, match=r"10\.0\.0\.1 is a private"),
    ):
        web.download(f"http://{PUBLIC}/a", bytes).result()
    assert seen == [PUBLIC]


def test_one_private_address_among_public_ones_is_enough(monkeypatch):
    monkeypatch.setattr(addresses, "_resolve", resolving_to(PUBLIC, "10.0.0.1"))
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200))
    with open_web(WebSettings(endpoint=None), transport) as web, pytest.raises(LeftOutError, match="private"):
        web.download("http://pictures.example/a", bytes).result()
