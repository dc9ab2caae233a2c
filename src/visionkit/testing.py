"""Checks for plugin authors. Each raises `PluginError` with what is wrong, and none uses the network."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from visionkit.base.files import StrPath
from visionkit.core.architecture import Architecture
from visionkit.core.backbone import Backbone
from visionkit.core.crawler import Candidate, Crawler
from visionkit.core.label_format import Entry, LabelFormat, LabelSource
from visionkit.errors import CollectError, PluginError, VisionkitError
from visionkit.plugins.registry import check_record

if TYPE_CHECKING:
    from torch import Tensor, nn

__all__ = ["check_architecture", "check_backbone", "check_crawler", "check_label_format"]

_MOST_CANDIDATES = 20_000
_MOST_REQUESTS = 1_000


def check_architecture(architecture: Architecture) -> None:
    """Check a network's output shape, logits, gradients, and that it survives saving and export."""
    import torch

    with _checking(architecture, Architecture), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        batch = torch.rand(4, *architecture.input_shape)
        for classes in (2, 7):
            network = architecture.build(classes, architecture.input_shape)
            _require(isinstance(network, torch.nn.Module), f"build must return a module, not {network!r}")
            logits = network.train()(batch)
            shape = tuple(getattr(logits, "shape", ()))
            _require(shape == (4, classes), f"4 pictures and {classes} classes gave the shape {shape}")
        _require(bool(logits.isfinite().all()), "its output is not finite")
        _require(
            not any(torch.allclose(scores.sum(1), torch.ones(4)) for scores in (logits, logits.exp())),
            "it must return logits; leave out the softmax",
        )
        torch.nn.functional.cross_entropy(logits, torch.arange(4)).backward()
        idle = [name for name, each in network.named_parameters() if each.requires_grad and each.grad is None]
        _require(not idle, f"these parameters get no gradient: {', '.join(idle)}")
        with torch.no_grad():
            _check_prediction(architecture, network.eval(), batch)


def _check_prediction(architecture: Architecture, network: nn.Module, batch: Tensor) -> None:
    import torch

    from visionkit.models.tracing import Traced, arrays_of
    from visionkit.runtime.onnx_runtime import OnnxRuntime

    logits = network(batch)

    def same(other: Tensor) -> bool:
        return torch.allclose(other, logits, rtol=1e-3, atol=1e-4)

    _require(same(network(batch)), "it is random in eval mode; is dropout left on?")
    alone = torch.cat([network(picture[None]) for picture in batch])
    _require(same(alone), "a picture's scores depend on the rest of its batch")
    rebuilt = architecture.build(logits.shape[1], architecture.input_shape).eval()
    _require(rebuilt is not network, "build must make a new module each time")
    rebuilt.load_state_dict(network.state_dict())
    _require(same(rebuilt(batch)), "its state_dict does not restore it; make each tensor a parameter or buffer")
    graph, _ = Traced(network, architecture.input_shape, None).with_weights(arrays_of(network))
    exported = OnnxRuntime(graph)(batch.numpy())["logits"]
    _require(same(torch.from_numpy(exported)), "its ONNX graph gives other scores; does it branch on its input?")


def check_backbone(backbone: Backbone, *, weights: StrPath | None = None) -> None:
    """Check that a backbone gives finite `N×D` features, the same each time, and that its ONNX graph agrees.

    Args:
        backbone: The record to check. Its `build` may download what it needs.
        weights: A file or folder of downloaded weights, for a record that has `weights`.
    """
    import numpy as np

    from visionkit.backbones.conversion import Views, convert, drawn_batch
    from visionkit.models.weights import weights_file
    from visionkit.runtime.torch_runtime import TorchRuntime

    with _checking(backbone, Backbone):
        file = weights_file(backbone.weights, Path(weights) if weights else None) if backbone.weights else None
        batch = drawn_batch(backbone.preset, 3, backbone.preset.input_shape[1:])
        run, again = (TorchRuntime(views := Views(backbone, file, batch, seed), views.names) for seed in (0, 1))

        def same(other: dict[str, Any]) -> bool:
            return all(np.allclose(x, features[name][: len(x)], rtol=1e-3, atol=1e-3) for name, x in other.items())

        features = run(batch)
        _require(all(np.ptp(x, axis=0).any() for x in features.values()), "it gives every picture the same features")
        _require(same(run(batch)), "it is random in eval mode; is dropout left on?")
        _require(same(run(batch[:1])), "a picture's features depend on the rest of its batch")
        _require(same(again(batch)), "building it twice gives different features; are its weights pretrained?")
        convert(backbone, file)


def check_crawler(
    crawler: Crawler, answer: Callable[[dict[str, str]], object] | None = None, *, query: StrPath = "cat"
) -> list[Candidate]:
    """Check that a crawler yields sound candidates, comes to an end, and never hides a refusal.

    Args:
        crawler: The record to check.
        answer: Plays the service: from a request's parameters to the answer, as text or as JSON data.
            A crawler that never calls `Search.get` needs none.
        query: One that has results.

    Returns:
        The candidates, for assertions of your own.
    """
    from visionkit.collecting.addresses import web_address
    from visionkit.collecting.summary import LeftOutError

    with _checking(crawler, Crawler):
        found = _crawl(crawler, str(query), answer)
        _require(bool(found), f"it found nothing for {query!r}")
        _require(len(found) < _MOST_CANDIDATES, "it never stops; end the search after the last page")
        for candidate in found:
            try:
                web_address(candidate.url)
            except LeftOutError:
                _require(False, f"{candidate.url!r} is not an http or https address")
            _require(crawler.is_list or not candidate.label, "only a crawler with is_list may give labels")
        for refusal in ("", "<html>Are you a robot?</html>") if answer else ():
            with suppress(CollectError):
                _crawl(crawler, str(query), lambda params, body=refusal: body)  # type: ignore[misc]
                _require(False, f"it takes the answer {refusal!r} for no results; let CollectError through")
    return found


def _crawl(crawler: Crawler, query: str, answer: Callable[[dict[str, str]], object] | None) -> list[Candidate]:
    import httpx2

    from visionkit.collecting.searching import WebSearch, candidates
    from visionkit.collecting.settings import WebSettings, endpoint_url
    from visionkit.collecting.web import open_web

    requests = iter(range(_MOST_REQUESTS))

    def respond(request: httpx2.Request) -> httpx2.Response:
        if answer is None:
            raise PluginError("it asks its service, so pass check_crawler an answer function")
        _require(next(requests, None) is not None, "it never stops; end the search after the last page")
        body = answer(dict(request.url.params))
        return httpx2.Response(200, text=body if isinstance(body, str) else json.dumps(body))

    with open_web(WebSettings(endpoint=endpoint_url(crawler.endpoint)), httpx2.MockTransport(respond)) as web:
        found = candidates(crawler, WebSearch(web=web, query=query))
        return [candidate for _, candidate in islice(found, _MOST_CANDIDATES)]


def check_label_format(label_format: LabelFormat, example: StrPath) -> list[Entry]:
    """Check that a format recognises and reads an example, and copes with sources that are not its own.

    Args:
        label_format: The record to check.
        example: A file or folder in this format. The pictures that it names need not exist.

    Returns:
        The entries, for assertions of your own.
    """
    source = LabelSource(path=Path(example).absolute())
    with _checking(label_format, LabelFormat), tempfile.TemporaryDirectory() as folder:
        _require(bool(label_format.recognises(source)), f"it does not recognise {example}")
        entries = list(label_format.read(source))
        _require(bool(entries), f"it reads nothing from {example}")
        for entry in entries:
            _require(isinstance(entry, Entry), f"read must give Entry records, not {entry!r}")
            texts = [entry.name, *(each for each in (entry.label, entry.group) if each is not None)]
            _require(all(isinstance(each, str) for each in texts), f"only text may stand in {entry}")
            _require(entry.split in (None, "train", "val", "test"), f"{entry.split!r} is not a split")
        _require(entries == list(label_format.read(source)), "reading twice gives different entries")
        for description, path in _strangers(Path(folder), source.path.suffix):
            try:
                if label_format.recognises(LabelSource(path=path)):
                    list(label_format.read(LabelSource(path=path)))
            except VisionkitError:
                pass
            except Exception as error:
                raise PluginError(f"on {description} it must raise DataError, not {error!r}") from error
    return entries


def _strangers(folder: Path, suffix: str) -> Iterator[tuple[str, Path]]:
    yield "an empty folder", folder
    path = folder / f"other{suffix}"
    for description, content in [("an empty file", b""), ("binary data", b"\xff\0\x80"), ("other text", b"[1]")]:
        path.write_bytes(content)
        yield description, path


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise PluginError(fault)


@contextmanager
def _checking(record: Any, kind: type) -> Iterator[None]:
    try:
        check_record(record, kind)
        yield
    except Exception as error:
        cause = error if isinstance(error, VisionkitError) else repr(error)
        raise PluginError(f"{getattr(record, 'name', record)!r} fails its check: {cause}") from error
