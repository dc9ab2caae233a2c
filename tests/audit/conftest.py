import numpy as np
import pytest
from PIL import Image, ImageDraw


def drawn(kind, seed, side=48):
    """Red discs or blue stripes on a mottled ground: classes that even a random network tells apart."""
    rng = np.random.default_rng(seed)
    ground = rng.integers(0, 70, (4, 4, 3)) + ((170, 40, 30) if kind == "disc" else (30, 60, 170))
    image = Image.fromarray(ground.astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(image)
    x, y = rng.integers(side // 3, 2 * side // 3, 2).tolist()
    if kind == "disc":
        pen.circle((x, y), side // 4, "yellow")
    else:
        for left in range(x % 8, side, 8):
            pen.line([left, 0, left, side], "white", 2)
    return image


@pytest.fixture
def photos(tmp_path):
    """Two classes of 20, and `disc/wrong.png`, which shows stripes."""
    root = tmp_path / "photos"
    for kind in ("disc", "stripes"):
        (root / kind).mkdir(parents=True)
        for seed in range(20):
            drawn(kind, seed).save(root / kind / f"{seed}.png")
    drawn("stripes", 99).save(root / "disc/wrong.png")
    return root
