"""What is held out together, and what only looks alike."""

import numpy as np
import pytest
from data_files import encoded, put, scene
from PIL import Image, ImageDraw, ImageOps

from visionkit.data.opening import open_dataset
from visionkit.data.reading import read_pictures


def read(pictures, labels):
    return read_pictures(open_dataset(pictures, labels=labels))


def texture(seed):
    """A grey picture, so that only its detail can tell."""
    cells = np.random.default_rng(seed).integers(0, 256, (10, 10), dtype=np.uint8)
    return Image.fromarray(cells).resize((96, 96), Image.Resampling.BICUBIC)


def shaken(image, rng):
    left, top = rng.integers(0, 11, 2).tolist()
    turned = image.rotate(rng.uniform(-4, 4), Image.Resampling.BILINEAR)
    pixels = np.asarray(turned.crop((left, top, left + image.width - 10, top + image.height - 10)))
    return (pixels * rng.uniform(0.9, 1.1) + rng.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("draw", [scene, texture])
def test_shaky_shots_are_held_out_together(draw):
    rng = np.random.default_rng(0)
    scenes = np.arange(150) // 5
    pictures = read([shaken(draw(seed), rng) for seed in scenes], scenes % 2)
    assert pictures.groups.tolist() == (scenes * 5).tolist()
    assert pictures.subset([7, 0, 9]).groups.tolist() == [0, 1, 0]
    _, held = pictures.dataset.split(0.2)
    assert len(held) == 30
    assert len({int(sample.name.split()[1]) // 5 for sample in held.samples}) == 6


@pytest.mark.parametrize(
    "change",
    [
        ImageOps.mirror,
        lambda image: image.rotate(90),
        lambda image: image.rotate(25, Image.Resampling.BILINEAR),
        lambda image: image.crop((22, 4, 92, 76)),
    ],
)
def test_a_changed_picture_joins_its_original_but_is_no_copy(change):
    originals = [texture(seed) for seed in range(12)]
    changed = [change(image) for image in originals[:6]]
    pictures = read(originals + changed, "ab" * 9)
    assert pictures.groups.tolist() == [*range(12), *range(6)]
    assert pictures.copies.tolist() == list(range(18))
    apart = read([*changed, texture(99)], "abababa")
    assert apart.overlap(read(originals, "ab" * 6)).tolist() == [True] * 6 + [False]


def test_a_tiny_picture_joins_only_its_exact_mirror_image():
    tiny = [texture(seed).resize((28, 28)) for seed in range(6)]
    pictures = read([*tiny, ImageOps.mirror(tiny[0]), tiny[1].crop((2, 2, 28, 28))], "ab" * 4)
    assert pictures.groups.tolist() == [*range(6), 0, 7]


@pytest.mark.parametrize("scratched", [2, 6, 12])
def test_a_fixed_camera_is_neither_copies_nor_one_scene(scratched):
    rng = np.random.default_rng(0)
    frames = [(np.asarray(scene(0)) + rng.normal(0, 2, (72, 96, 3))).clip(0, 255).astype(np.uint8) for _ in range(24)]
    for number, frame in enumerate(frames[:scratched]):
        frame[10 + 4 * number, 40:44] = 0
    pictures = read([*frames, frames[-1]], ["scratch"] * scratched + ["ok"] * (25 - scratched))
    assert pictures.copies.tolist() == pictures.groups.tolist() == [*range(24), 23]
    assert all(pictures.dataset.split(0.25)[1].class_counts.values())


def test_plain_shapes_are_not_one_scene():
    rng = np.random.default_rng(0)

    def disc():
        image, (x, y), side = Image.new("RGB", (64, 64), "white"), rng.integers(0, 28, 2), rng.integers(20, 36)
        ImageDraw.Draw(image).ellipse([x, y, x + side, y + side], "red")
        return image

    pictures = read([*(disc() for _ in range(8)), *map(scene, range(30))], "ab" * 19)
    assert len(set(pictures.groups)) == 38


def test_a_rare_class_of_one_burst_stays_whole():
    rng = np.random.default_rng(0)
    pictures = read([*(shaken(scene(99), rng) for _ in range(4)), *map(scene, range(8))], "a" * 4 + "b" * 8)
    assert pictures.groups.tolist() == [0, 0, 0, 0, *range(4, 12)]


def test_names_of_augmented_pictures(tmp_path):
    together = [
        ["a/1.jpg", "a/1_aug3.jpg", "a/1 - Copy (2).jpg", "a/Copy of 1.jpg", "a/1_flipped_rot90.png"],
        ["a/x_jpg.rf.0a1b2c3d4e.jpg", "a/x_jpg.rf.f9e8d7c6b5.jpg"],
        *([f"a/{name}.jpg"] for name in ["1 (2)", "1_2", "a_aug1", "a_aug2"]),
        *([f"blur/{name}.jpg"] for name in ["1", "2", "p_blur_1", "p_blur_2"]),
    ]
    pictures = read_pictures(open_dataset(put(tmp_path, *(name for each in together for name in each))))
    names = np.array([sample.name for sample in pictures.dataset.samples])
    found = {frozenset(names[pictures.groups == group]) for group in pictures.groups}
    assert found == set(map(frozenset, together))


@pytest.mark.parametrize(
    ("seconds", "groups"), [([0, 1, 30, 32, 45, 59], [0, 0, 2, 2, 4, 5]), ([0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 5])]
)
def test_capture_times_show_bursts_but_not_a_steady_series(seconds, groups):
    def taken(seed, second):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2024:05:01 10:00:{second:02}"
        return encoded(scene(seed), exif=exif)

    assert read([taken(*each) for each in enumerate(seconds)], "aabbab").groups.tolist() == groups
