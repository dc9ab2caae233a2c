"""A real HTTP server on loopback that plays the picture services and the hosts of their pictures."""

import io
import json
import random
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from PIL import Image

COLOURS = {"red": (200, 30, 30), "blue": (30, 30, 200)}


def picture(name, kind="JPEG", size=(24, 24)):
    """A picture that only this name gives. It is tinted if the name holds a colour."""
    noise = Image.frombytes("RGB", size, random.Random(name).randbytes(size[0] * size[1] * 3))
    colour = next((rgb for word, rgb in COLOURS.items() if word in name), "grey")
    buffer = io.BytesIO()
    Image.blend(noise, Image.new("RGB", size, colour), 0.7).save(buffer, kind)
    return buffer.getvalue()


@dataclass
class Reply:
    body: object = b""
    """Bytes, text, something to write as JSON, or a generator of bytes."""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    params: dict
    headers: dict


class StandIn(ThreadingHTTPServer):
    """`routes` maps a path to a reply, or to a function of the parameters. Other paths are pictures."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.routes = {"/openverse": self.openverse, "/commons": self.commons, "/baidu": self.baidu}
        self.routes |= {"/observations": self.inaturalist, "/taxa": self.inaturalist}
        self.results = 70
        self.closing = threading.Event()

    def asked(self, path):
        return [request for request in self.requests if request.path.startswith(path)]

    def in_order(self, path, *replies):
        """Give these replies first, and then the usual ones."""
        waiting, usual = list(replies), self.routes.get(path, lambda params: picture(path))
        self.routes[path] = lambda params: waiting.pop(0) if waiting else usual(params)

    def openverse(self, params):
        page, size = int(params["page"]), int(params["page_size"])
        if size > 20 or page * size > 240:
            return Reply({"detail": "pagination depth may not exceed 240 for anonymous requests"}, 401)
        count = min(self.results, 240)
        results = [
            {
                "url": f"{self.url}/p/{params['q']}-{n}.jpg",
                "thumbnail": f"{self.url}/thumb/{n}/",
                "foreign_landing_url": f"https://example.org/p/{n}",
                "title": "A <b>cat</b> &amp; more" if n % 2 == 0 else None,
                "creator": "creator 0" if n == 0 else None,
                "license": "by-nc" if n % 2 else "by-sa",
                "license_version": "2.0",
                "license_url": "https://example.org/licence",
                "width": None,
                "height": None,
            }
            for n in range((page - 1) * size, min(page * size, count))
        ]
        return {"result_count": count, "page_count": -(-count // size), "page": page, "results": results}

    def commons(self, params):
        key, limit = ("gsroffset", "gsrlimit") if "gsrsearch" in params else ("gcmcontinue", "gcmlimit")
        start = int(params.get(key, 0))
        end = min(start + int(params[limit]), self.results)
        facts = {"License": "cc-by-sa-4.0", "Artist": '<a href="//example.org">artist</a>', "Credit": 7}
        pages = [
            {
                "title": f"File:Cat {n}.jpg",
                "index": n + 1,
                "imageinfo": [
                    {
                        "mime": "image/jpeg",
                        "thumburl": f"{self.url}/p/{n}.jpg?utm_content=thumbnail",
                        "url": f"{self.url}/original/{n}.jpg",
                        "descriptionurl": f"https://example.org/wiki/{n}",
                        "extmetadata": {name: {"value": value} for name, value in facts.items()},
                    }
                ],
            }
            for n in reversed(range(start, end))
        ]
        answer = {"batchcomplete": True} | ({"query": {"pages": pages}} if pages else {})
        return answer | ({"continue": {key: end, "continue": f"{key}||"}} if end < self.results else {})

    def inaturalist(self, params):
        """Both of its searches. Each name is a taxon with 13 observations, of which one has no licence."""
        if "q" in params:
            return {"results": [{"id": params["q"], "name": params["q"]}]}
        photos = [
            {"url": f"{self.url}/{params['taxon_id']}{n}/square.jpg", "license_code": "cc-by" if n else None}
            for n in range(0 if "id_below" in params else 13)
        ]
        return {"results": [{"id": 99 - n, "photos": [photo]} for n, photo in enumerate(photos)]}

    def baidu(self, params):
        start = int(params["pn"]) if int(params["pn"]) < self.results else 0  # past the end, results repeat
        items = [
            {
                "thumbURL": f"{self.url}/it/{params['word']}-u={n},2&fm=253",
                "fromURL": "ippr_z2C$qAzdH3FAzdH3Fjxw4rsj_z&e3Bv54AzdH3Fr",
                "fromPageTitleEnc": "a cat's C:\\",
            }
            for n in range(start, min(start + int(params["rn"]), self.results))
        ]
        return json.dumps({"data": [*items, {}]}, ensure_ascii=False).replace("'", "\\'").replace("/", "\\/")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        params = dict(parse_qsl(url.query))
        self.server.requests.append(Request(url.path, params, {k.lower(): v for k, v in self.headers.items()}))
        reply = self.server.routes[url.path] if url.path in self.server.routes else picture(url.path)
        reply = reply(params) if callable(reply) else reply
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        body = json.dumps(reply.body) if isinstance(reply.body, dict | list) else reply.body
        body = body.encode() if isinstance(body, str) else body
        whole = isinstance(body, bytes)
        framing = {"Content-Length": len(body)} if whole else {"Connection": "close"}
        self.send_response(reply.status)
        for name, value in (framing | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in [body] if whole else body:
            self.wfile.write(chunk)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *arguments):
        pass


@contextmanager
def standing_in():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


def manifest(folder):
    path = folder / "manifest.jsonl"
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
