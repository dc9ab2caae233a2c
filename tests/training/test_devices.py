"""GPUs are mocked here: these tests check the choices, and run no kernel."""

from dataclasses import replace
from types import SimpleNamespace

import drawn
import numpy as np
import pytest
import torch

import visionkit as vk
from visionkit.base.process_group import SINGLE_PROCESS
from visionkit.training import devices
from visionkit.training.devices import choose_device
from visionkit.training.recipes.finetune import optimization, recipe


@pytest.fixture
def machine(monkeypatch):
    def pretend(cards=0, mps=False, processes=1, failure=None):
        def operate(device):
            if failure:
                raise RuntimeError(failure)

        monkeypatch.setattr(devices, "_may_have_a_gpu", lambda: True)
        monkeypatch.setattr(devices, "_try_an_operation", operate)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cards > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
        monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))

    return pretend


@pytest.mark.parametrize(
    ("hardware", "chosen"),
    [({}, ["cpu"]), ({"cards": 1}, ["cuda:0"]), ({"mps": True}, ["mps"]), ({"cards": 2}, ["cuda:0", "cuda:1"])],
)
def test_each_process_gets_a_working_gpu(hardware, chosen, machine, monkeypatch):
    machine(**hardware, processes=len(chosen))
    for rank, device in enumerate(chosen):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        assert choose_device(None) == choose_device("auto") == device


@pytest.mark.parametrize(
    ("hardware", "asked", "reason"),
    [
        ({"cards": 1, "failure": "no kernel image is available"}, "cuda", "no kernel image"),
        ({"cards": 1, "processes": 2}, "cuda", "a GPU of its own"),
        ({"mps": True, "processes": 2}, "mps", "on MPS"),
    ],
)
def test_a_gpu_that_cannot_serve_gives_way_to_the_cpu_unless_it_was_asked_for(
    hardware, asked, reason, machine, monkeypatch, capsys
):
    machine(**hardware)
    for rank in range(hardware.get("processes", 1)):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        assert choose_device(None) == "cpu"
        assert reason in capsys.readouterr().err
        with pytest.raises(vk.VisionkitError, match=reason):
            choose_device(asked)


@pytest.mark.parametrize("other", [("cpu", None), ("cuda", "It has no kernel.")])
def test_one_machine_without_a_working_gpu_moves_all_to_the_cpu(other, machine, monkeypatch):
    machine(cards=1)
    group = SimpleNamespace(size=2, gather=lambda mine: [mine, other])
    monkeypatch.setattr(devices, "current_processes", lambda: group)
    assert choose_device(None) == "cpu"


@pytest.mark.parametrize("scaling", [True, False])
def test_sgd_is_not_fused_under_the_scaler(scaling, monkeypatch):
    monkeypatch.setattr(torch, "GradScaler", lambda enabled: SimpleNamespace(is_enabled=lambda: scaling))
    settings, data = vk.Trainer(optimizer="sgd"), drawn.dataset()
    context = SimpleNamespace(settings=settings, task=data.task, classes=data.classes, processes=SINGLE_PROCESS)
    trainable = SimpleNamespace(module=torch.nn.Linear(2, 2), pretrained=False, provider=None, architecture="Linear")
    made = optimization.Optimization(context, trainable, data.labels, "cpu", "cpu")
    assert made.optimizer.defaults["fused"] is not scaling


@pytest.mark.parametrize("has_plan", [True, False])
@pytest.mark.parametrize(("first", "second"), [("cpu", "cpu:0"), ("cpu:0", "cpu")])
def test_resuming_on_another_device_keeps_the_frozen_layers_and_the_length(
    first, second, has_plan, tmp_path, monkeypatch
):
    """ "cpu:0" runs here, and gets the defaults of a GPU."""
    import timm
    from safetensors.torch import save_file

    class Stop(vk.Callback):
        def on_epoch(self, epoch):
            raise KeyboardInterrupt

    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "weights.safetensors")
    data = drawn.dataset(counts={"cat": 4, "dog": 4})
    trainer = vk.Trainer(model="test_resnet", weights=tmp_path / "weights.safetensors", preset="squash:32", plain=True)
    trainer = replace(trainer, out=tmp_path / "run", validation=0, resume=True)
    monkeypatch.setattr(recipe, "choose_device", lambda asked: first)
    with pytest.raises(KeyboardInterrupt):
        replace(trainer, callbacks=[Stop()]).fit(data)
    stopped = vk.load(trainer.out / "checkpoints/last")
    if not has_plan:
        card = trainer.out / "checkpoints/last/visionkit.json"
        card.write_text(card.read_text().replace('"plan":', '"unknown":'))
    monkeypatch.setattr(recipe, "choose_device", lambda asked: second)
    model = trainer.fit(data)
    stem_stayed = np.array_equal(model.weights["conv1.0.weight"], stopped.weights["conv1.0.weight"])
    assert (stem_stayed, len(model.history.epochs)) == ((True, 4) if first == "cpu" else (False, 10))
