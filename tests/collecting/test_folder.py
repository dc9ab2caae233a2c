import errno
import hashlib
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath

import pytest
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st
from stand_ins import Reply, manifest, picture

import visionkit as vk
from visionkit.cli import main
from visionkit.collecting import store
from visionkit.data.class_folders import folder_name
from visionkit.errors import DataError, SettingsError, StorageError


def assert_sound(out, count):
    """The folder holds `count` whole pictures, each entered once, and no leftovers."""
    entered = sorted((entry["file"], entry["sha256"]) for entry in manifest(out))
    paths = [path for path in out.rglob("*") if path.is_file() and path.suffix not in (".jsonl", ".lock")]
    found = [(path.relative_to(out).as_posix(), hashlib.sha256(path.read_bytes()).hexdigest()) for path in paths]
    assert sorted(found) == entered
    assert len(entered) == count


def test_the_folder_is_a_dataset_and_each_query_has_its_share(collect, out):
    collect("openverse", {"猫": ["cat", "kitten"], "dog": "dog"}, count=4)
    data = vk.open_dataset(out)
    assert sorted(sample.label for sample in data.samples) == ["dog"] * 4 + ["猫"] * 4
    assert sorted(entry["query"] for entry in manifest(out)) == ["cat"] * 2 + ["dog"] * 4 + ["kitten"] * 2


def test_a_second_run_only_adds(collect, server, out):
    collect("openverse", count=3)
    before = manifest(out)
    assert collect("openverse", count=3).added == 0
    assert len(server.requests) == 1 + 3
    assert collect("openverse", count=5).added == 2
    assert manifest(out)[:3] == before
    assert len(server.asked("/p/")) == 5
    assert_sound(out, 5)


def test_a_picture_that_the_user_deleted_does_not_come_back(collect, out):
    collect("openverse", count=2)
    unwanted = out / manifest(out)[0]["file"]
    unwanted.unlink()
    assert collect("openverse", count=2).added == 1
    assert not unwanted.exists()


def test_the_users_own_pictures_count_and_are_not_doubled(fetch, out):
    (out / "cat").mkdir(parents=True)
    (out / "cat" / "mine.jpg").write_bytes(picture("/a"))
    (out / "cat" / "Thumbs.db").write_bytes(b"x")
    result = fetch("/a", "/b", "/c", count=2)
    assert (result.added, result.total, result.reasons) == (1, 2, {"copy": 1})


@given(st.text())
@example("..")
@example("NUL.txt")
@example("com1 ")
@example("a/../b\\c")
@example("con" + " " * 70 + "x")
def test_any_text_gives_one_visible_folder(text):
    name = folder_name(text)
    assert PureWindowsPath(name).parts == (name,)
    assert name.split(".")[0].strip().upper() not in {"CON", "NUL", "COM1"}
    assert name[0] != "."
    assert name[-1] not in ". "
    assert len(name.encode()) < 255


@pytest.mark.parametrize("query", [["Cat", "cat"], ["a/b", "a:b"], [], " ", {"cat": []}])
def test_classes_must_be_distinct_and_have_queries(collect, query):
    with pytest.raises(SettingsError):
        collect("openverse", query)


@pytest.mark.parametrize("cut", ["before the entry", "inside the entry", "before the line end", "after the entry"])
def test_a_kill_at_each_step_of_keeping_is_mended(fetch, server, out, cut):
    fetch("/a", "/b", connections=1)
    last, path = manifest(out)[-1], out / "manifest.jsonl"
    (out / last["file"]).rename(out / f".{last['sha256']}.pending")
    (out / f".{'0' * 32}.partial").write_bytes(b"half")
    first, second = path.read_bytes().splitlines(keepends=True)
    kept = {"before the entry": 0, "inside the entry": 40, "before the line end": -1, "after the entry": None}
    path.write_bytes(first + second[: kept[cut]])
    fetch("/a", "/b", "/c")
    assert_sound(out, 3)


def test_killed_runs_lose_nothing(server, out, tmp_path):
    listed = tmp_path / "cat.txt"
    listed.write_text("\n".join(f"{server.url}/a?n={n}" for n in range(60)))
    command = [sys.executable, "-m", "visionkit", "collect", listed, "--crawler=urls", "--allow-private"]
    reached, kept = threading.Event(), set()

    def answer(params):
        if int(params["n"]) >= moment:
            reached.set()
        return picture(params["n"])

    server.routes["/a"] = answer
    for moment in sorted(random.Random(0).sample(range(12, 50), 3)):  # noqa: B007
        reached.clear()
        with subprocess.Popen([*command, "--out", out]) as run:
            assert reached.wait(60)
            run.kill()
        assert kept <= (kept := set(out.glob("cat/*")))
        assert all(hashlib.sha256(path.read_bytes()).hexdigest().startswith(path.stem) for path in kept)
    vk.collect(listed, out, crawler="urls", allow_private=True)
    assert_sound(out, 60)


@pytest.mark.parametrize("failing", [3, 4])  # the second picture, or its entry
def test_a_full_disk_is_a_clear_error_and_the_next_run_goes_on(fetch, out, monkeypatch, failing):
    calls = []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == failing:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - 50)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(StorageError, match="No space left"):
        fetch("/a", "/b", "/c")
    assert_sound(out, 1)
    fetch("/a", "/b", "/c")
    assert_sound(out, 3)


def test_a_second_run_on_one_folder_waits_for_the_first(fetch, server, out, monkeypatch):
    waiting = threading.Event()
    monkeypatch.setattr(store, "say", lambda message: waiting.set())
    server.routes["/a"] = lambda params: waiting.wait(10) and picture("a")
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(fetch, "/a", "/b") for _ in range(2)]
    assert waiting.is_set()
    assert sorted(run.result().added for run in runs) == [0, 2]
    assert_sound(out, 2)


def test_a_file_in_the_folders_place_is_a_clear_error(fetch, out):
    out.write_text("")
    with pytest.raises(StorageError, match="Can't collect into"):
        fetch("/a")


@pytest.mark.parametrize(
    ("content", "message"), [('{"version": 2}\n', "Upgrade"), ("my notes", "line 1"), ('{"a": 1}\n', "line 1")]
)
def test_a_manifest_that_is_not_ours_is_left_alone(fetch, out, content, message):
    out.mkdir()
    (out / "manifest.jsonl").write_text(content)
    with pytest.raises(DataError, match=message):
        fetch("/a")
    assert (out / "manifest.jsonl").read_text() == content


def run_command(server, out, *arguments):
    local = ["--endpoint", f"{server.url}/commons", "--crawler=commons", "--contact=联系@example.org"]
    return CliRunner().invoke(main, ["collect", *arguments, "--out", str(out), "--allow-private", *local])


def test_the_command_prints_a_summary(server, out):
    result = run_command(server, out, "pet=cat", "pet=dog", "--count=3", "--header", "Referer: http://a/b")
    assert (result.exit_code, result.stdout) == (0, "pet: 3 pictures (3 new); left out: 2 copy\n")
    assert server.requests[0].headers["referer"] == "http://a/b"
    assert len(list(Path(out, "pet").iterdir())) == 3


def test_the_command_fails_on_a_refusal_and_its_text_stays_text(server, out):
    server.routes["/commons"] = Reply("go \x1b[2Jaway", 403)
    result = run_command(server, out, "cat")
    assert result.exit_code == 1
    assert "refused: HTTP 403, go \\x1b[2Jaway" in result.stderr
    assert "openverse" in result.stderr
