import os
import shutil

import drawn
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# No test may download weights, or depend on those that this machine happens to have.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=os.path.join(os.devnull, "hub"))  # noqa: PTH118


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Each test starts with an empty cache of its own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("VISIONKIT_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A folder for `weights=`, with random backbones, so that no test downloads anything."""
    import timm
    import torch
    from safetensors.torch import save_file

    from visionkit.backbones.extractor import DINOV2, MOBILENET

    folder = tmp_path_factory.mktemp("weights")
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        mobilenet = timm.create_model(MOBILENET.name, bn_momentum=1.0)
        # Without batch norm's statistics, a random network's deep activations vanish.
        mobilenet(torch.nn.functional.interpolate(torch.randn(32, 3, 6, 6) * 1.5, 96, mode="bilinear"))
        dinov2 = timm.create_model(DINOV2.name, init_values=0.3)
    for backbone, module in ((MOBILENET, mobilenet), (DINOV2, dinov2)):
        save_file(module.state_dict(), folder / f"{backbone.name}.safetensors")
    return folder


@pytest.fixture(scope="session")
def hub_folder(weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    for file in weights.iterdir():
        repository = folder / f"models--timm--{file.stem}"
        (repository / "snapshots" / "first").mkdir(parents=True)
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("first")
        shutil.copyfile(file, repository / "snapshots" / "first" / "model.safetensors")
    return folder


@pytest.fixture
def hub(hub_folder, monkeypatch):
    """As if the random backbones had been downloaded."""
    monkeypatch.setenv("HF_HUB_CACHE", str(hub_folder))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(hub_folder))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Class folders `cat` and `dog`, of 20 drawn pictures each. Tests must not change it."""
    return drawn.class_folders(tmp_path_factory.mktemp("data") / "photos")


@pytest.fixture(scope="session")
def frozen_model(photos, weights, tmp_path_factory):
    """The automatic recipe's model of `photos`."""
    import visionkit as vk

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VISIONKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        return vk.Trainer(weights=weights, quality="fast").fit(photos)
