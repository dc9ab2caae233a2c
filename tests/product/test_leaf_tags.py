import runpy
from pathlib import Path

import tagged

import visionkit as vk

SCRIPT = str(Path(__file__).parents[2] / "examples" / "leaf_tags.py")


def test_the_example_trains_scores_and_saves(hub, tmp_path, monkeypatch, capsys):
    train, test = tagged.table(tmp_path / "train"), tagged.table(tmp_path / "test", 8, seed=1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [SCRIPT, str(train), str(test), "--quality", "fast"])
    runpy.run_path(SCRIPT)
    assert "3.png has blue, red; the model says blue, red" in capsys.readouterr().out
    assert vk.load("leaf-model").classes == ["blue", "red", "yellow"]
