import json

import numpy as np
import pytest
import tagged
from click.testing import CliRunner
from data_files import write

import visionkit as vk
from visionkit.audit.label_errors import is_suspect, ranked_doubts
from visionkit.cli import main

# The truth is: blue and red; no tag; blue.
MISTAKES = {3: "blue", 8: "yellow", 9: "red"}


def test_missing_and_wrong_tags_come_first_until_they_are_decided(tmp_path, weights):
    table = tagged.table(tmp_path / "data", 96, MISTAKES)
    result = CliRunner().invoke(main, ["check", str(table), "--json", "--no-page", "--weights", str(weights)])
    found = {each["name"]: (each["missing"], each["wrong"]) for each in json.loads(result.stdout)["ranking"][:3]}
    assert found == {"3.png": (["red"], []), "8.png": ([], ["yellow"]), "9.png": (["blue"], ["red"])}
    decisions = [{"name": "3.png", "action": "relabel", "labels": ["blue"]}, {"name": "8.png", "action": "keep"}]
    write(table.with_name("visionkit-decisions.json"), json.dumps({"format": 2, "decisions": decisions}))
    audit = vk.check(table, weights=weights)
    assert [each.sample.name for each in audit.suspects] == ["9.png"]
    assert "9.png is labelled red, and looks like blue" in str(audit)


def test_a_vague_tag_does_not_hide_a_mistake_in_a_clear_one():
    rng = np.random.default_rng(0)
    truth = rng.random((400, 3)) < 0.4
    scores = (truth - 0.5) * [0.3, 1, 1] + rng.normal(size=truth.shape) * [0.6, 0.15, 0.15]
    truth[:4, 1] = [0, 0, 1, 1]
    scores[:4, 1] = [0.5, 0.5, -0.5, -0.5]
    samples = [
        vk.Sample(path=None, label=None, name=str(at), tags=np.array(["vague", "sea", "sun"])[row].tolist())
        for at, row in enumerate(truth)
    ]
    ranking = ranked_doubts(scores, vk.ImageDataset(samples, ["vague", "sea", "sun"]))
    said = sorted(str(each).partition(" (")[0] for each in ranking[:4])
    assert said == ["0 lacks the tag sea", "1 lacks the tag sea", "2 is wrongly tagged sea", "3 is wrongly tagged sea"]
    assert list(filter(is_suspect, ranking)) == ranking[:4]


@pytest.mark.parametrize(("second", "conflicts"), [(["red", "blue"], 0), (["blue"], 1), ([], 1)])
def test_copies_with_other_tags_conflict(second, conflicts, tmp_path):
    picture = tagged.dataset(2).samples[1].picture
    audit = vk.check(vk.open_dataset([picture] * 2, labels=[["blue", "red"], second]), weights=tmp_path / "nowhere")
    assert (len(audit.conflicts), len(audit.copies)) == (conflicts, 1 - conflicts)
