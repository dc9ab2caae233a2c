import errno
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import drawn
import numpy as np
import pytest
import tagged
from hypothesis import given
from hypothesis import strategies as st

import visionkit as vk
from visionkit.base.process_group import ProcessGroup

RULES = {"early_stopping": vk.EarlyStopping(patience=3), "schedule": vk.Plateau(patience=1)}
TRAINER = vk.Trainer(model="small-net", preset="squash:8+zoom+mirror", epochs=3, batch_size=8, **RULES)


class Interrupt(vk.Callback):
    def on_step(self, step):
        if step.epoch == 2:
            raise KeyboardInterrupt


@pytest.fixture
def interrupted(photos, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        replace(TRAINER, out=tmp_path / "run", callbacks=[Interrupt()]).fit(photos)
    return replace(TRAINER, out=tmp_path / "run")


def test_a_stop_before_any_write_resumes_to_the_same_model(photos, tmp_path, monkeypatch):
    unbroken, rename, writes = TRAINER.fit(photos), Path.replace, []

    def stopping(path, target):
        writes.append(target)
        if len(writes) == stop_at:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", stopping)
    stop_at = 0
    replace(TRAINER, out=tmp_path / "counted").fit(photos)
    for stop_at in {*range(1, len(writes), 5), len(writes) - 1, len(writes)}:
        writes.clear()
        trainer = replace(TRAINER, out=tmp_path / str(stop_at), resume=True)
        with pytest.raises(KeyboardInterrupt):
            trainer.fit(photos)
        assert drawn.same_weights(trainer.fit(photos), unbroken)
        assert (trainer.out / "report.html").exists()


def test_an_unfinished_run_is_never_overwritten_unasked(photos, interrupted, capsys):
    with pytest.raises(vk.VisionkitError, match="--resume"):
        interrupted.fit(photos)
    with pytest.raises(vk.VisionkitError, match="didn't finish"):
        vk.load(interrupted.out)
    model = replace(interrupted, resume=True).fit(photos)
    assert "Resuming after epoch 1" in capsys.readouterr().err
    assert drawn.same_weights(replace(interrupted, resume=True).fit(photos), model)
    with pytest.raises(vk.VisionkitError, match="already holds a model"):
        interrupted.fit(photos)
    assert not drawn.same_weights(replace(interrupted, overwrite=True, resume=True, seed=1).fit(photos), model)


def test_resuming_says_what_changed(photos, interrupted, tmp_path):
    changed = drawn.class_folders(shutil.copytree(photos, tmp_path / "more"), counts={"eel": 2})
    with pytest.raises(vk.VisionkitError, match=r"epochs was 3 and is now 9.*0 pictures gone and 2 new"):
        replace(interrupted, resume=True, epochs=9).fit(changed)


@pytest.mark.parametrize("fails_at", [1, 2, 4])
def test_a_full_disk_leaves_the_last_good_model_whole(fails_at, photos, frozen_model, tmp_path, monkeypatch):
    other, calls = TRAINER.fit(photos), []
    frozen_model.save(tmp_path)

    def fsync(_):
        calls.append(1)
        if len(calls) == fails_at:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(vk.VisionkitError, match="No space left"):
        other.save(tmp_path, overwrite=True)
    assert drawn.same_weights(vk.load(tmp_path), frozen_model)


def test_the_command_survives_kills(photos, hub, tmp_path):
    command = [
        sys.executable,
        "-m",
        "visionkit",
        "train",
        photos,
        "--quality",
        "fast",
        "--out",
        tmp_path / "run",
        "--resume",
    ]
    for awaited in ("run/run.json", "run/*.onnx"):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not any(tmp_path.glob(awaited)):
                time.sleep(0.002)
            process.kill()
    subprocess.run(command, check=True)
    assert drawn.same_weights(vk.load(tmp_path / "run"), vk.Trainer(quality="fast").fit(photos))


@given(st.integers(0, 500), st.integers(1, 9))
def test_each_picture_has_exactly_one_process(count, size):
    assert [at for rank in range(size) for at in range(count)[ProcessGroup(rank, size).share(count)]] == list(
        range(count)
    )


RANK_SCRIPT = """
import atexit, os, pathlib, sys
import visionkit as vk

@atexit.register
def fail_if_gloo_still_runs():
    threads = pathlib.Path("/proc/self/task").glob("*/comm")
    if sys.argv[3] != "fail" and any("gloo" in each.read_text() for each in threads):
        os._exit(7)

class Fail(vk.Callback):
    def on_step(self, step):
        if step.epoch == 2 and sys.argv[3] == "fail":
            os._exit(9)

data, out, _, tags = sys.argv[1:]
vk.Trainer(model="lenet5", preset="squash:16+zoom", optimizer="sgd", epochs=3, batch_size=7, validation=7,
           out=out + "/loop", resume=True, callbacks=[Fail()]).fit(data)
vk.Trainer(quality="fast").fit(data).save(out + "/frozen")
vk.Trainer(model="lenet5", preset="squash:16", optimizer="sgd", epochs=2, batch_size=40, balance="oversample",
           out=out + "/tags").fit(tags)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="gloo is tested on Linux")
def test_two_processes_without_a_shared_cache_fail_together_and_resume_to_the_model_of_one(photos, hub, tmp_path):
    tags = tagged.table(tmp_path / "tags", 20)

    def launch(mode):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
        processes = [
            subprocess.Popen(
                [sys.executable, "-c", RANK_SCRIPT, photos, tmp_path / f"out{rank}", mode, tags],
                env=os.environ
                | shared
                | {"RANK": rank, "VISIONKIT_CACHE": str(tmp_path / rank), "OMP_NUM_THREADS": "1"},
            )
            for rank in "01"
        ]
        return [process.wait(120) for process in processes]

    assert launch("fail") == [9, 1]
    assert launch("go on") == [0, 0]
    assert not (tmp_path / "out1").exists()
    alone = vk.Trainer(
        model="lenet5", preset="squash:16+zoom", optimizer="sgd", epochs=3, batch_size=7, validation=7
    ).fit(photos)
    together = vk.load(tmp_path / "out0/loop")
    assert together.history.epochs[-1].val_loss == pytest.approx(alone.history.epochs[-1].val_loss, abs=1e-4)
    assert all(np.allclose(array, together.weights[name], atol=1e-4) for name, array in alone.weights.items())
    alone = vk.Trainer(
        model="lenet5", preset="squash:16", optimizer="sgd", epochs=2, batch_size=40, balance="oversample"
    ).fit(tags)
    together = vk.load(tmp_path / "out0/tags")
    assert all(np.allclose(array, together.weights[name], atol=1e-5) for name, array in alone.weights.items())
    ours, theirs = (
        model.embed(photos) for model in (vk.load(tmp_path / "out0/frozen"), vk.Trainer(quality="fast").fit(photos))
    )
    assert np.allclose(ours, theirs, atol=1e-4)
