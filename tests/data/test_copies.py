import numpy as np
from data_files import encoded, scene
from PIL import Image, ImageDraw

from visionkit.data.decode import load_image
from visionkit.data.duplicates import FINGERPRINT_SHAPE, FINGERPRINT_SIDE, copy_groups, fingerprint


def groups_of(sources):
    images = [load_image(source, at_least=(FINGERPRINT_SIDE, FINGERPRINT_SIDE)) for source in sources]
    sizes = np.array([image.info["full_size"] for image in images])
    return copy_groups(np.stack([fingerprint(image) for image in images]), sizes).tolist()


def test_resized_and_re_encoded_copies_are_found():
    for size in [(601, 523), (64, 48), (32, 32)]:
        original = scene(0, size)
        half = original.resize((size[0] // 2, size[1] // 2))
        copies = [original, encoded(original, quality=70), encoded(half, quality=85), original.resize((224, 224))]
        assert groups_of([original, *copies, scene(1, size)]) == [0, 0, 0, 0, 0, 5]


def test_pictures_that_only_look_alike_are_not_copies():
    def drawn(size, draw):
        image = Image.new("RGB", size, "white")
        draw(ImageDraw.Draw(image))
        return image

    sevens = [drawn((20, 32), lambda pen, x=x: pen.line([x, 5, x + 10, 5, x + 4, 27], "black", 3)) for x in (4, 5)]
    # This red and this blue are equally bright.
    squares = [Image.new("RGB", (64, 64), colour) for colour in [(97, 0, 0), (0, 0, 255)]]
    ends = [drawn((80, 20), lambda pen, y=y: pen.rectangle([75, y, 79, y + 4], "black")) for y in (2, 12)]
    assert groups_of([*sevens, *squares, *ends]) == list(range(6))


def test_copies_are_found_among_many_in_any_order():
    rng = np.random.default_rng(0)
    originals = rng.integers(2, 253, (1500, 4, 4, 3)).repeat(4, axis=1).repeat(4, axis=2)
    copies = originals[:200] + rng.integers(-2, 3, (200, *FINGERPRINT_SHAPE))
    order = rng.permutation(1700)
    groups = copy_groups(np.concatenate([originals, copies]).astype(np.uint8)[order], np.full((1700, 2), 100))
    groups = groups[np.argsort(order)]
    assert (groups[:200] == groups[1500:]).all()
    assert len(set(groups)) == 1500


def test_no_pictures_and_one_picture():
    assert copy_groups(np.zeros((0, *FINGERPRINT_SHAPE), np.uint8), np.zeros((0, 2), int)).tolist() == []
    assert groups_of([scene(0)]) == [0]
