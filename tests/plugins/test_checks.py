import itertools
from dataclasses import replace

import pytest
import torch
from stand_ins import picture, standing_in
from torch import nn

import visionkit as vk
from visionkit.errors import PluginError
from visionkit.plugins.registry import installed
from visionkit.testing import check_architecture, check_crawler, check_label_format


def built_in(kind):
    records = [each.record for each in installed().all(kind) if each.built_in]
    return pytest.mark.parametrize("record", records, ids=lambda record: record.name)


@built_in(vk.Architecture)
def test_built_in_architectures_pass(record):
    check_architecture(record)


@built_in(vk.Crawler)
def test_built_in_crawlers_pass(record, tmp_path):
    with standing_in() as server:
        if record.is_list:
            (tmp_path / "cat.txt").write_text("\n".join(f"{server.url}/{n}" for n in range(server.results)))
            found = check_crawler(record, query=tmp_path / "cat.txt")
        else:
            found = check_crawler(record, server.routes[f"/{record.name}"])
    assert len(found) == server.results


@built_in(vk.LabelFormat)
def test_built_in_label_formats_pass(record, tmp_path):
    crops = [f"crops/{n}.jpg" for n in range(10)]
    for name in ["folders/cat/1.jpg", "folders/dog/1.jpg", "names/cat.1.jpg", "names/dog.1.jpg", *crops]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(picture(name))
    (tmp_path / "list.txt").write_text("cat.1.jpg 0\ndog.1.jpg 1\n")
    (tmp_path / "table.csv").write_text("image,label\ncat.1.jpg,cat\ndog.1.jpg,dog\n")
    (tmp_path / "crops/labels.txt").write_text("first.jpg 01234\nsecond.jpg 56789\n")
    examples = {
        "class-folders": "folders",
        "file-names": "names",
        "unlabelled": "names",
        "display-digits": "crops/labels.txt",
        "list": "list.txt",
        "table": "table.csv",
    }
    assert len(check_label_format(record, tmp_path / examples[record.name])) in (2, 10)


class Faulty(nn.Module):
    def __init__(self, classes, fault):
        super().__init__()
        self.dense, self.fault, self.unsaved = nn.Linear(12, classes), fault, torch.rand(classes)

    def forward(self, batch):
        return self.fault(self, self.dense(batch.flatten(1)))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda net, logits: logits[:, :2], "7 classes gave the shape"),
        (lambda net, logits: logits.softmax(1), "softmax"),
        (lambda net, logits: logits.log_softmax(1), "softmax"),
        (lambda net, logits: logits / 0, "not finite"),
        (lambda net, logits: logits.detach() + net.dense.bias, "no gradient: dense.weight"),
        (lambda net, logits: nn.functional.dropout(logits), "random in eval mode"),
        (lambda net, logits: logits - logits.mean(0), "rest of its batch"),
        (lambda net, logits: logits + net.unsaved, "state_dict"),
        (lambda net, logits: logits if torch.jit.is_tracing() else -logits, "ONNX graph"),
    ],
)
def test_a_faulty_architecture_is_caught(fault, message):
    record = vk.Architecture(name="x", build=lambda classes, shape: Faulty(classes, fault), input_shape=(3, 2, 2))
    with pytest.raises(PluginError, match=f"'x' fails its check: .*{message}"):
        check_architecture(record)


GOOD = vk.Candidate(url="https://pictures.example/a.jpg")


def hiding_refusals(search):
    try:
        search.get({})
    except vk.VisionkitError:
        return
    yield GOOD


def paging_for_ever(search):
    while True:
        yield from search.get({})


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (lambda search: [], "found nothing"),
        (lambda search: [GOOD.url], "Candidate records"),
        (lambda search: [replace(GOOD, author=None)], "must be text"),
        (lambda search: [replace(GOOD, url="/a.jpg")], "not an http"),
        (lambda search: [replace(GOOD, label="cat")], "is_list"),
        (lambda search: itertools.repeat(GOOD), "never stops"),
        (paging_for_ever, "never stops"),
        (hiding_refusals, "for no results"),
    ],
)
def test_a_faulty_crawler_is_caught(search, message):
    with pytest.raises(PluginError, match=message):
        check_crawler(vk.Crawler(name="x", search=search, endpoint="https://service.example"), lambda params: [])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"recognises": lambda source: False}, "does not recognise"),
        ({"read": lambda source: []}, "reads nothing"),
        ({"read": lambda source: [("a.jpg", "cat")]}, "Entry records"),
        ({"read": lambda source: [vk.Entry(name="a.jpg", label=1)]}, "only text"),
        ({"read": lambda source: [vk.Entry(name="a.jpg", split="dev")]}, "not a split"),
        ({"read": lambda source, rows=itertools.count(): [vk.Entry(name="a", row=next(rows))]}, "twice"),  # noqa: B008
        ({"recognises": lambda source: source.path.read_text()}, "empty folder it must raise DataError"),
    ],
)
def test_a_faulty_label_format_is_caught(fault, message, tmp_path):
    sound = vk.LabelFormat(name="x", recognises=lambda source: True, read=lambda source: [vk.Entry(name="a")])
    (tmp_path / "labels").write_text("a")
    with pytest.raises(PluginError, match=message):
        check_label_format(replace(sound, **fault), tmp_path / "labels")
