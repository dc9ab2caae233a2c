import runpy
import sys
from pathlib import Path

from stand_ins import manifest, picture

from visionkit.collecting.hosts import Host

SCRIPT = str(Path(__file__).parents[2] / "examples" / "balcony.py")


def run(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", [SCRIPT, *map(str, arguments)])
    names = runpy.run_path(SCRIPT)
    assert "Validation accuracy: " in capsys.readouterr().out
    assert sorted(names["model"].classes) == ["balcony", "other"]
    return len(names["train"]), len(names["val"])


def test_from_keywords(server, out, monkeypatch, capsys):
    monkeypatch.setattr(Host, "hold", lambda self, seconds: None)
    server.results = 5
    assert run(monkeypatch, capsys, out, 1, f"{server.url}/baidu") == (16, 4)
    assert len(manifest(out)) == 20


def test_from_lists(out, monkeypatch, capsys):
    (out / "image").mkdir(parents=True)
    for n in range(10):
        (out / "image" / f"{n}.jpg").write_bytes(picture(str(n)))
    (out / "train.txt").write_text("".join(f"{n}.jpg {n % 2}\n" for n in range(8)))
    (out / "val.txt").write_text("8.jpg 0\n9.jpg 1\n")
    # A mirror is named all the same, so that no fault can lead to the real service.
    assert run(monkeypatch, capsys, out, 1, "unused") == (8, 2)
