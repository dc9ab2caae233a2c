"""Download weights into the hub's cache, by plain HTTP.

The hub's own client can't fetch part of a file, fails on mirrors that pass on its Xet headers, and describes the
user's tools to the server.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub import constants

from visionkit.base.files import replacing, write_file
from visionkit.base.progress import progress_bar, say
from visionkit.core.backbone import HubWeights

_TIMEOUT = httpx2.Timeout(max(60, constants.HF_HUB_DOWNLOAD_TIMEOUT), connect=10)
_ATTEMPTS = 4
_LONGEST_HEADER = 10_000_000


class DownloadError(Exception):
    """The cause, in a few words."""


def download(weights: HubWeights, file: str) -> Path:
    if constants.HF_HUB_OFFLINE:
        raise DownloadError("HF_HUB_OFFLINE is set")
    try:
        with httpx2.Client(headers={"User-Agent": "visionkit"}, timeout=_TIMEOUT, follow_redirects=True) as client:
            return _download(client, weights, file)
    except httpx2.HTTPStatusError as error:
        raise DownloadError(f"the server answered {error.response.status_code}") from error
    except (httpx2.HTTPError, httpx2.InvalidURL, ImportError, ValueError, KeyError, TypeError) as error:
        raise DownloadError(f"{type(error).__name__}: {error}") from error


def _download(client: httpx2.Client, weights: HubWeights, file: str) -> Path:
    url, answer = _locate(client, weights, file)
    stated = {name: value for each in (answer, *answer.history) for name, value in each.headers.items()}
    header, start, stop = b"", 0, int(answer.headers["content-length"])
    expected = weights.sha256 or _digest_in(stated.get("x-linked-etag") or stated.get("etag", ""), 64)
    if weights.part:
        header, start, stop = _part(client, url, weights.part)
        expected = weights.sha256
    name = weights.name
    say(f"Downloading the pretrained weights of {name}: {(stop - start) / 1e6:,.0f} MB. This happens once.")
    commit = _digest_in(weights.revision, 40) or _digest_in(stated.get("x-repo-commit", ""), 40) or "0" * 40
    folder = Path(constants.HF_HUB_CACHE, f"models--{weights.repository.replace('/', '--')}")
    path, digest = folder / "snapshots" / commit / (weights.part + file), hashlib.sha256()
    with replacing(path) as partial, partial.open("wb") as out, progress_bar(name, (stop - start) >> 20, "MB") as bar:
        for piece in chain([header], _bytes(client, url, start, stop)):
            digest.update(piece)
            out.write(piece)
            bar.update((out.tell() >> 20) - bar.n)
        if expected and digest.hexdigest() != expected:
            raise DownloadError(f"the file's SHA-256 is {digest.hexdigest()}, not {expected}; nothing was kept")
    if weights.revision == "main" or not (folder / "refs" / "main").exists():
        write_file(folder / "refs" / "main", commit)
    return path


def _locate(client: httpx2.Client, weights: HubWeights, file: str) -> tuple[str, httpx2.Response]:
    """Some mirrors have only the main branch. The user's token is sent only if the file is closed without it."""
    urls = [f"{constants.ENDPOINT}/{weights.repository}/resolve/{each}/{file}" for each in (weights.revision, "main")]
    client.headers["Accept-Encoding"] = "identity"
    for url in dict.fromkeys(urls):
        answer = client.head(url)
        if answer.status_code == httpx2.codes.UNAUTHORIZED and (token := huggingface_hub.get_token()):
            client.headers["Authorization"] = f"Bearer {token}"
            answer = client.head(url)
        if answer.is_success:
            break
    return url, answer.raise_for_status()


def _part(client: httpx2.Client, url: str, prefix: str) -> tuple[bytes, int, int]:
    """A safetensors header for just those tensors, which must lie together, and their place in the whole file."""
    length = int.from_bytes(b"".join(_bytes(client, url, 0, 8)), "little")
    if length > _LONGEST_HEADER:
        raise DownloadError("it is not a safetensors file")
    tensors = json.loads(b"".join(_bytes(client, url, 8, 8 + length)))
    tensors = {name: tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    first, *_, last = sorted(offset for tensor in tensors.values() for offset in tensor["data_offsets"])
    for tensor in tensors.values():
        tensor["data_offsets"] = [offset - first for offset in tensor["data_offsets"]]
    header = json.dumps(tensors).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header, 8 + length + first, 8 + length + last


def _bytes(client: httpx2.Client, url: str, start: int, stop: int) -> Iterator[bytes]:
    """A stretch of the file. A broken connection goes on where it stopped, and a server may ignore the range."""
    for _ in range(_ATTEMPTS):
        try:
            with client.stream("GET", url, headers={"Range": f"bytes={start}-{stop - 1}"}) as answer:
                position = start if answer.raise_for_status().status_code == httpx2.codes.PARTIAL_CONTENT else 0
                for piece in answer.iter_bytes():
                    wanted = piece[max(0, start - position) : stop - position]
                    position, start = position + len(piece), start + len(wanted)
                    yield wanted
                    if start == stop:
                        return
        except httpx2.TransportError:
            continue
    raise DownloadError("the connection kept breaking")


def _digest_in(text: str, length: int) -> str:
    found = re.fullmatch(rf'(?:W/)?"?([0-9a-f]{{{length}}})"?', text)
    return found[1] if found else ""
