import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import safetensors.numpy

from visionkit import HubWeights
from visionkit.errors import WeightsError
from visionkit.models.weights import weights_file

TENSORS = {"text.a": np.zeros(50_000, "f"), "vision.a": np.arange(5000, dtype="f"), "vision.b": np.ones(3, "f")}
CONTENT = safetensors.numpy.save(TENSORS)
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Mirror(BaseHTTPRequestHandler):
    """It passes on the hub's Xet headers, but has no Xet service, and has only the main branch."""

    def do_HEAD(self):
        self.answer(body=False)

    def do_GET(self):
        self.answer(body=True)

    def answer(self, body):
        server, asked = self.server, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        server.requests.append(dict(self.headers))
        if self.path != "/maker/net/resolve/main/model.safetensors":
            return self.send_error(404)
        ranged = asked and server.ranges
        content = server.content[int(asked[1]) : int(asked[2]) + 1] if ranged else server.content
        self.send_response(206 if ranged else 200)
        for name, value in {"Content-Length": len(content), "X-Xet-Hash": "ab", "X-Linked-ETag": SHA256}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if body:
            server.sent += self.wfile.write(content[: server.breaks_after])
        return None

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    vars(server).update(content=CONTENT, ranges=True, breaks_after=None, sent=0, requests=[])
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    settings = {"ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_OFFLINE": False, "HF_HUB_CACHE": tmp_path}
    for name, value in settings.items():
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
    monkeypatch.setenv("HF_TOKEN", "secret")
    yield server
    server.shutdown()


@pytest.mark.parametrize("breaks_after", [None, 70_000])
def test_weights_come_once_with_their_size_said_first_and_nothing_told(mirror, breaks_after, capsys):
    mirror.breaks_after = breaks_after
    weights = HubWeights(repository="maker/net", revision="a" * 40, sha256=SHA256)
    assert weights_file(weights).read_bytes() == weights_file(weights).read_bytes() == CONTENT
    assert mirror.sent == len(CONTENT)
    assert "net: 0 MB" in capsys.readouterr().err
    assert {(each["User-Agent"], each.get("Authorization")) for each in mirror.requests} == {("visionkit", None)}


@pytest.mark.parametrize("pinned", [SHA256, ""])
def test_a_file_with_another_hash_is_refused_and_not_kept(mirror, pinned, tmp_path):
    mirror.content = CONTENT[:-1] + b"!"
    with pytest.raises(WeightsError, match="SHA-256"):
        weights_file(HubWeights(repository="maker/net", sha256=pinned))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("ranges", [True, False])
def test_only_the_wanted_part_of_a_file_is_fetched(mirror, ranges):
    mirror.ranges = ranges
    found = safetensors.numpy.load_file(weights_file(HubWeights(repository="maker/net", part="vision.")))
    assert {name: array.tolist() for name, array in found.items()} == {
        name: TENSORS[name].tolist() for name in ("vision.a", "vision.b")
    }
    assert not ranges or mirror.sent < len(CONTENT) / 5


def test_a_missing_file_names_the_answer_and_the_ways_out(mirror):
    with pytest.raises(WeightsError, match=r"(?s)answered 404.*HF_ENDPOINT"):
        weights_file(HubWeights(repository="maker/other"))
