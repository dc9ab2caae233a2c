import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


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

    from visionkit.features.backbones import DINOV2, MOBILENET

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
