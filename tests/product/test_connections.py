import os
import shutil
import subprocess
import sys

import pytest

# ONNX Runtime must never load before its telemetry is off, so the script stops short of that.
SCRIPT = """
import os, sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(11)
    if event == "import" and arguments[0] == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
        os._exit(12)

sys.addaudithook(watch)
import visionkit as vk

photos, weights = sys.argv[1:]
vk.check(photos, weights=weights)
for name, options in {"frozen": {}, "tuned": {"epochs": 1, "preset": "squash:32"}}.items():
    vk.Trainer(weights=weights, out=name, **options).fit(photos)
    model = vk.load(name)
    model.predict(photos)
    model.export(f"{name}.onnx")
model.export("for-timm", format="timm")
"""


def test_training_with_local_weights_predicting_and_exporting_open_no_connection(photos, weights, tmp_path):
    """Python's own hook can't see a library's native code, so strace watches too where it is installed."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "ORT_"))}
    log, traced = tmp_path / "calls", shutil.which("strace")
    watcher = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket", "-o", log] if traced else []
    command = [*watcher, sys.executable, "-c", SCRIPT, photos, weights]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not traced or [line for line in log.read_text().splitlines() if "AF_INET" in line] == []


@pytest.mark.parametrize(("chosen", "turned_off"), [(None, True), ("1", True), ("0", False)])
def test_telemetry_is_turned_off_by_call_too_unless_the_user_chose_it(chosen, turned_off, monkeypatch):
    """The call is what counts on Windows. A stand-in takes it, so no telemetry ever runs."""
    from types import SimpleNamespace

    from visionkit.runtime import onnx_runtime

    calls = []
    monkeypatch.setitem(sys.modules, "onnxruntime", SimpleNamespace(disable_telemetry_events=lambda: calls.append(1)))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    if chosen:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", chosen)
    onnx_runtime._library.__wrapped__()
    assert (bool(calls), os.environ["ORT_DISABLE_TELEMETRY"]) == (turned_off, chosen or "1")
