import json
import shutil
from dataclasses import replace
from pathlib import Path

import drawn
import pytest

import visionkit as vk

SMALL = vk.Trainer(model="lenet5", preset="squash:16", epochs=2)
STORED = Path(__file__).parents[1] / "classifier/stored/format-1"


class Stop(vk.Callback):
    def on_step(self, step):
        if step.epoch == 2:
            raise MemoryError


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VISIONKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        replace(SMALL, out=out, keep_checkpoints=2).fit(photos)
    return out


@pytest.fixture
def again(finished, tmp_path):
    return replace(SMALL, out=shutil.copytree(finished, tmp_path / "run"), overwrite=True, seed=1)


@pytest.mark.parametrize(
    "mistake", [{"model": "lenet-5"}, {"device": "banana"}, {"device": "cuda:99"}, {"freeze": 0.5}]
)
def test_a_mistake_with_overwrite_costs_nothing(mistake, again, photos):
    before = contents(again.out)
    with pytest.raises(vk.VisionkitError):
        replace(again, **mistake).fit(photos)
    assert contents(again.out) == before


def test_the_old_run_goes_only_when_the_new_model_exists(again, photos):
    notes = again.out / "checkpoints/epoch-1/notes.txt"
    notes.write_text("mine")
    vk.load(again.out).save(again.out / "checkpoints/my-favourite")
    before = contents(again.out)
    with pytest.raises(MemoryError):
        replace(again, callbacks=[Stop()]).fit(photos)
    assert before.items() <= contents(again.out).items()
    model = replace(again, overwrite=False, resume=True).fit(photos)
    assert drawn.same_weights(model, replace(SMALL, seed=1).fit(photos))
    assert drawn.same_weights(model, vk.load(again.out / "checkpoints/last"))
    models = {card.parent.name for card in again.out.rglob("visionkit.json")}
    assert (models, notes.read_text()) == ({"run", "best", "last", "my-favourite"}, "mine")
    assert not list(again.out.glob("next-run*"))


@pytest.mark.parametrize("name", ["report.html", "run.json", "checkpoints/last/model.pt", "checkpoints"])
def test_the_users_own_files_are_never_replaced(name, photos, tmp_path):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(vk.VisionkitError, match=name.partition("/")[0]):
        replace(SMALL, out=tmp_path, overwrite=True).fit(photos)
    assert contents(tmp_path) == {tmp_path / name: b'{"mine": 1}'}


def test_a_folder_of_the_pictures_is_refused_and_a_new_one_among_them_changes_nothing(photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "photos")
    for out in (data, data / "cat"):
        with pytest.raises(vk.VisionkitError, match="holds pictures"):
            replace(SMALL, out=out, overwrite=True).fit(data)
    before = vk.open_dataset(data)
    replace(SMALL, out=data / "model").fit(data)
    assert (vk.open_dataset(data).samples, vk.open_dataset(data).classes) == (before.samples, before.classes)


@pytest.mark.parametrize("inner", ["", "checkpoints/epoch-1"])
def test_the_model_that_is_trained_on_from_is_not_replaced(inner, again, photos):
    for start in ({"model": None, "weights": again.out / inner}, {"model": vk.load(again.out / inner)}):
        with pytest.raises(vk.VisionkitError, match="is trained on from"):
            replace(again, **start).fit(photos)


def test_a_record_from_before_backbone_and_plain_resumes_as_it_began(photos, tmp_path, capsys):
    trainer = replace(SMALL, optimizer="adamw", out=tmp_path)
    with pytest.raises(MemoryError):
        replace(trainer, plain=True, callbacks=[Stop()]).fit(photos)
    record, old = (json.loads((folder / "run.json").read_text()) for folder in (tmp_path, STORED))
    record["settings"] = {name: record["settings"][name] for name in old["settings"]}
    (tmp_path / "run.json").write_text(json.dumps(record))
    resumed = replace(trainer, resume=True, schedule="cosine").fit(photos)
    assert "Resuming after epoch 1" in capsys.readouterr().err
    assert drawn.same_weights(resumed, replace(SMALL, plain=True).fit(photos))


def test_the_stored_format_1_run_resumes(tmp_path, capsys):
    from torch import nn

    out = shutil.copytree(STORED, tmp_path / "run")
    trainer = vk.Trainer(model=nn.Sequential(), preset="squash:6", epochs=4, batch_size=4, out=out, resume=True)
    assert drawn.same_weights(trainer.fit(drawn.dataset(), drawn.dataset(seed=1)), vk.load(STORED))
    assert "had finished already" in capsys.readouterr().err
