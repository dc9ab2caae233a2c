import contextlib
import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from data_files import encoded, scene
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from visionkit.data.decode import load_image, picture_size
from visionkit.data.opening import open_dataset
from visionkit.errors import ImageError


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def tagged(image, format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(image, format, exif=exif)


def png(width, height, depth, colour_type, rows=b""):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(format, orientation):
    content = tagged(scene(1), format, orientation)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(tagged(scene(1), "PNG", orientation))))
    for source in (content, Image.open(io.BytesIO(content))):
        image = load_image(source)
        assert image.size == image.info["full_size"] == picture_size(content) == expected.size
        assert distance(image, expected) < 6
        assert distance(load_image(image), image) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_reduced_jpeg_is_large_enough_and_knows_its_extent(orientation):
    content = tagged(scene(2, (401, 201)), "JPEG", orientation)
    full = load_image(content)
    wanted = (full.width // 8, full.height // 8)
    reduced = load_image(content, at_least=wanted)
    assert reduced.size == (wanted[0] + 1, wanted[1] + 1)
    assert reduced.info["full_size"] == full.size
    assert distance(reduced.resize((12, 12), box=reduced.info["extent"]), full.resize((12, 12))) < 2


@pytest.mark.parametrize(("mode", "format"), [("RGBA", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("RGBA", "GIF")])
def test_a_black_mark_on_a_transparent_ground_stays_visible(mode, format):
    image = Image.new("RGBA", (4, 4))
    image.putpixel((1, 1), (0, 0, 0, 255))
    content = encoded(image.convert(mode), format)
    assert load_image(content).getpixel((1, 1)) == (0, 0, 0)
    assert load_image(content).getpixel((0, 0)) == (255, 255, 255)
    assert load_image(content, background=(0, 9, 0)).getpixel((0, 0)) == (0, 9, 0)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bit_grey_is_scaled_by_its_type(format):
    pictures = [Image.fromarray(np.full((2, 2), value, np.uint16)) for value in (1000, 30000, 65535)]
    assert [load_image(encoded(each, format)).getpixel((0, 0))[0] for each in pictures] == [4, 117, 255]


def test_floats_run_from_zero_to_one():
    values = np.array([[0.2, 0.4]], np.float32)
    for source in (values, encoded(Image.fromarray(values), "TIFF")):
        assert np.asarray(load_image(source))[0, :, 0].tolist() == [51, 102]
    with pytest.raises(ImageError, match="from 0 to 1"):
        load_image(values * 255)


@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (3, 2)])
def test_a_twelve_bit_set_shares_one_range(tmp_path, channels, colour_type):
    for value in (400, 4000):
        (tmp_path / f"{value}.png").write_bytes(png(1, 1, 16, colour_type, b"\0" + value.to_bytes(2) * channels))
    data = open_dataset(tmp_path)
    assert data.subset([0]).decoding.white_level == 4095
    assert [data.read(index).getpixel((0, 0)) for index in (0, 1)] == [(25,) * 3, (249,) * 3]


@pytest.mark.parametrize("format", ["BMP", "PNG", "GIF", "WEBP", "TIFF", "AVIF", "JPEG"])
def test_a_file_is_read_by_content(tmp_path, format):
    (tmp_path / "a.jpg").write_bytes(encoded(Image.new("RGB", (8, 8), "red"), format))
    assert distance(load_image(tmp_path / "a.jpg"), (255, 0, 0)) < 3


def test_cmyk_frames_and_trailing_bytes():
    red, blue = Image.new("RGB", (8, 8), "red"), Image.new("RGB", (8, 8), "blue")
    many = [encoded(red, format, save_all=True, append_images=[blue]) for format in ("GIF", "TIFF", "WEBP", "MPO")]
    for content in (encoded(red.convert("CMYK")), encoded(red) + b"more", *many):
        assert distance(load_image(content), red) < 3


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (encoded(scene(3))[:1000], "cut short"),
        (encoded(scene(3), "PNG")[:1000], "cut short"),
        (b"", "empty"),
        (b"<!DOCTYPE html><html>", "web page"),
        (b"\0\0\0\x18ftypheic" + bytes(40), "damaged"),
        (png(20_000, 20_000, 8, 0), "20,000×20,000; the limit"),
    ],
    ids=range(6),
)
def test_a_broken_file_is_named_with_its_reason(tmp_path, content, reason):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=rf"bad\.jpg: .*{reason}"):
        load_image(tmp_path / "bad.jpg", at_least=(8, 8))


def test_a_200_megapixel_photo_is_within_the_limit():
    assert picture_size(png(16320, 12240, 8, 2)) == (16320, 12240)


def test_every_kind_of_source_gives_the_same_picture(tmp_path):
    import torch

    image = scene(4)
    image.save(tmp_path / "a.png")
    pixels = np.array(image)
    tensor = torch.from_numpy(pixels)
    files = [tmp_path / "a.png", str(tmp_path / "a.png"), encoded(image, "PNG")]
    for source in (*files, image, pixels, pixels / 255, pixels.astype(int), tensor, tensor.permute(2, 0, 1)):
        assert load_image(source).tobytes() == image.tobytes()
    assert load_image(image) is not image
    assert not image.info


def test_decoding_and_listing_import_nothing_heavy():
    code = "import sys, visionkit.data.opening; print({'torch', 'pillow_heif', 'openpyxl'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["JPEG", "PNG", "GIF", "TIFF", "WEBP"]), st.integers(0, 200), st.binary(max_size=3))
def test_damaged_bytes_give_a_picture_or_an_image_error(format, at, damage):
    content = encoded(scene(5, (8, 8)), format)
    with contextlib.suppress(ImageError):
        assert load_image(content[:at] + damage + content[at + 2 :]).mode == "RGB"
