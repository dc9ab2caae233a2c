"""Download 1,000 pictures from a loopback server that waits 50 ms before each answer, beside icrawler.

    python benchmarks/collecting.py --icrawler PATH/TO/A/PYTHON/WITH/ICRAWLER

Each figure is a whole process, start-up included. icrawler checks nothing; visionkit decodes each picture,
waits for the disk and writes its manifest.
"""

import argparse
import io
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from PIL import Image

DELAY = 0.05
CONNECTIONS = 8  # the default of visionkit's urls crawler
ICRAWLER = """
import sys
from icrawler.builtin import UrlListCrawler
listed, out, threads = sys.argv[1:]
UrlListCrawler(downloader_threads=int(threads), storage={"root_dir": out}).crawl(listed)
"""


def photo(seed: int) -> bytes:
    """A 500×375 JPEG, the size of a search service's thumbnail."""
    coarse = np.random.default_rng(seed).integers(0, 256, (30, 40, 3), np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(coarse).resize((500, 375), Image.Resampling.BICUBIC).save(buffer, "JPEG")
    return buffer.getvalue()


def serve(photos: dict[str, bytes]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            time.sleep(DELAY)
            self.send_response(200)
            self.send_header("Content-Length", str(len(photos[self.path])))
            self.end_headers()
            self.wfile.write(photos[self.path])

        def log_message(self, *arguments: object) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def measure(command: list[str], addresses: list[str]) -> tuple[float, float, int]:
    """Seconds until the last picture was written, seconds until the process ended, and pictures kept."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "list.txt").write_text("\n".join(addresses))
        started = time.time()
        subprocess.run(command, cwd=folder, env=os.environ | {"no_proxy": "*"}, check=True, capture_output=True)
        ended = time.time()
        written = [path.stat().st_mtime for path in Path(folder, "out").rglob("*.jpg")]
    return max(written) - started, ended - started, len(written)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--icrawler", metavar="PYTHON", help="an interpreter that has icrawler installed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    photos = {f"/{number}.jpg": photo(number) for number in range(options.count)}
    port = serve(photos).server_port
    addresses = [f"http://127.0.0.1:{port}{path}" for path in photos]
    ours = ["-m", "visionkit", "collect", "list.txt", "--crawler=urls", "--out=out", "--allow-private"]
    commands = {f"visionkit, defaults ({CONNECTIONS} connections)": [sys.executable, *ours]}
    if options.icrawler:
        peer = [str(Path(options.icrawler).absolute()), "-c", ICRAWLER, "list.txt", "out"]
        commands["icrawler, defaults (1 thread)"] = [*peer, "1"]
        commands[f"icrawler, {CONNECTIONS} threads"] = [*peer, str(CONNECTIONS)]

    print(f"Medians of {options.repeats}\n\n| | Last picture (s) | Exit (s) | Kept |\n|---|---|---|---|")
    for name, command in commands.items():
        runs = [measure(command, addresses) for _ in range(options.repeats)]
        last, ended, kept = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {last:.1f} | {ended:.1f} | {kept:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
