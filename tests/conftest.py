import os
import shutil

import drawn
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Two processes share the tests, so neither should spread over every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# No test may download weights, or depend on those that this machine happens to have.
NOWHERE = os.path.join(os.devnull, "hub")  # noqa: PTH118
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=NOWHERE, HF_ASSETS_CACHE=NOWHERE, ORT_DISABLE_TELEMETRY="1")


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """Each test starts with an empty cache of its own."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("VISIONKIT_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A folder for `weights=`, with random backbones, so that no test downloads anything."""
    import random_weights

    from visionkit.backbones.builtin import MOBILENET, SIGLIP
    from visionkit.backbones.store import converted

    folder = tmp_path_factory.mktemp("weights")
    random_weights.write(folder)
    for backbone in (MOBILENET, SIGLIP):
        converted(backbone, folder)
    return folder


@pytest.fixture(scope="session")
def hub_folder(weights, tmp_path_factory):
    from visionkit.models.weights import PINNED

    folder = tmp_path_factory.mktemp("hub")
    for repository, pinned in PINNED.items():
        place = folder / f"models--{repository.replace('/', '--')}"
        snapshot = place / "snapshots" / "first"
        shutil.copytree(weights / ".visionkit", snapshot / ".visionkit", copy_function=os.link)
        os.link(weights / f"{pinned.name}.safetensors", snapshot / "model.safetensors")
        (place / "refs").mkdir()
        (place / "refs" / "main").write_text("first")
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
