import io
import struct
import sys
from dataclasses import replace

import numpy as np
import pi_heif
import png
import pytest
from PIL import Image, ImageOps

from edgecls.errors import PictureError
from edgecls.preprocessing.decode import decode
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from samples import distance, encoded, pattern

SPEC = InputSpec(12, 16, 3)
PICTURE = pattern(64, 48)
KINDS = ["JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM"]


@pytest.mark.parametrize("kind", KINDS)
def test_content_decides_the_format(kind, tmp_path):
    path = tmp_path / "disguised.jpg"
    path.write_bytes(encoded(PICTURE, kind))
    assert distance(preprocess(path, SPEC), preprocess(PICTURE, SPEC)).mean() < 6


def test_cmyk_jpeg_keeps_its_colours():
    content = encoded(Image.fromarray(PICTURE).convert("CMYK"), "JPEG", quality=95)
    assert distance(preprocess(content, SPEC), preprocess(PICTURE, SPEC)).mean() < 3


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_not_clipped(kind):
    assert (preprocess(encoded(np.full((9, 9), 100 * 257, np.uint16), kind), SPEC) == 100).all()


def test_transparency_shows_white():
    assert (preprocess(encoded(np.zeros((9, 9, 4), np.uint8), "PNG"), SPEC) == 255).all()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PICTURE / 255, "uint8 pixels from 0 to 255, not float64"),
        (PICTURE.transpose(2, 0, 1), "channels last"),
        (np.zeros((8, 8, 4), np.uint8), "fourth channel"),
        (np.zeros((0, 8, 3), np.uint8), "shape"),
        (b"", "not a JPEG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not a JPEG"),
        (encoded(PICTURE, "JPEG")[:-300], "truncated"),
        ("absent.jpg", "absent.jpg: No such file"),
        (None, "NoneType"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(source, message):
    with pytest.raises(PictureError, match=message):
        preprocess(source, SPEC)


def test_a_huge_declared_size_is_refused_before_decoding():
    content = bytearray(encoded(PICTURE, "JPEG"))
    struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, 60_000, 60_000)
    with pytest.raises(PictureError, match="60000×60000 is over the limit"):
        preprocess(content, SPEC)


def test_heic_names_its_extra_where_that_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    with pytest.raises(PictureError, match=r'pip install ".\[heic\]"'):
        preprocess(b"\0\0\0\x18ftypheic", SPEC)


def full(path):
    _, orientation, size, *_ = decode(path, SPEC)
    height, width = size if orientation > 4 else size[::-1]
    return preprocess(path, InputSpec(height, width, 3))


@pytest.mark.parametrize("with_extra", [True, False])
def test_every_kind_of_png_gives_what_another_decoder_does(with_extra, data, monkeypatch):
    if not with_extra:
        monkeypatch.setattr("edgecls.preprocessing.formats.png._decoder", lambda: None)
    paths = sorted(data.glob("formats/pngsuite/*.png"))
    assert len(paths) > 150
    for path in paths:
        width, height, rows, about = png.Reader(bytes=path.read_bytes()).asDirect()
        values = np.reshape([list(row) for row in rows], (height, width, -1))
        values = values / (2 ** about["bitdepth"] - 1)
        if about["alpha"]:
            values = values[..., :-1] * values[..., -1:] + 1 - values[..., -1:]
        assert np.abs(full(path) - 255 * values).max() < 2.1, path.name


def test_all_eight_orientations_stand_upright(data):
    first, *others = (preprocess(p, SPEC) for p in sorted(data.glob("formats/orientation/*.jpg")))
    assert [distance(each, first).mean() < 2 for each in others] == [True] * 7


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("pil_sample_cmyk.jpg", "pil_sample_rgb.jpg"),
        ("hopper.webp", "hopper.jpg"),
        ("hopper_orientation_6.webp", "hopper.jpg"),
        ("hopper_gray.jpg", "hopper.jpg"),
    ],
)
def test_one_photo_in_two_formats_gives_the_same_pixels(name, twin, data):
    spec = InputSpec(16, 16, 1 if "gray" in name else 3)
    pixels = (preprocess(full(data / "formats/pillow" / each), spec) for each in (name, twin))
    assert distance(*pixels).mean() < 4


def test_camera_files_give_what_pillow_shows(data):
    pi_heif.register_heif_opener()
    named = ("formats/cameras/*", "formats/pillow/*.mpo", "formats/pillow/transparent.webp")
    paths = [path for pattern_ in named for path in data.glob(pattern_)]
    assert len(paths) >= 7
    for path in paths:
        shown = ImageOps.exif_transpose(Image.open(path)).convert("RGBA")
        shown = Image.alpha_composite(Image.new("RGBA", shown.size, "white"), shown).convert("RGB")
        assert distance(full(path), shown).mean() < 1, path.name


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_crop_is_taken_from_the_upright_rotated_picture(orientation, rotate, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(pattern(400, 240), kind, exif=exif)
    turned = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).rotate(-rotate, expand=True)
    width, height = turned.size
    part = turned.crop((0.1 * width, 0.3 * height, 0.6 * width, 0.9 * height))
    framed = preprocess(content, replace(SPEC, rotate=rotate, crop=(0.1, 0.3, 0.5, 0.6)))
    assert distance(framed, preprocess(part, SPEC)).mean() < 3


NOISE = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
JPEGS = {
    "baseline": encoded(NOISE, "JPEG"),
    "restarts": encoded(NOISE, "JPEG", restart_marker_rows=1),
    "cmyk": encoded(Image.fromarray(NOISE).convert("CMYK"), "JPEG"),
    "grey": encoded(NOISE[..., 0], "JPEG", optimize=True),
}


@pytest.fixture(params=["simplejpeg", "Pillow alone, as on 32-bit Arm"])
def any_jpeg_decoder(request, monkeypatch):
    if request.param != "simplejpeg":
        monkeypatch.setattr("edgecls.preprocessing.decode.simplejpeg", None)


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("ending", [b"\xff\xd9", b"\xff\xd9 and a note", b"", bytes(9000)])
@pytest.mark.parametrize("share", [0.2, 0.5, 0.98])
def test_a_jpeg_that_lacks_its_last_rows_is_damaged(kind, ending, share, any_jpeg_decoder):
    with pytest.raises(PictureError, match="truncated"):
        preprocess(JPEGS[kind][: int(share * len(JPEGS[kind]))] + ending, SPEC)


@pytest.mark.parametrize("kind", JPEGS)
@pytest.mark.parametrize("ending", [b"", bytes(50), bytes(50) + b"\xff\xd9", b"\xff\xd9 a note"])
def test_a_jpeg_with_all_its_pixels_is_read_however_it_ends(kind, ending, any_jpeg_decoder):
    whole = JPEGS[kind]
    assert np.array_equal(preprocess(whole[:-2] + ending, SPEC), preprocess(whole, SPEC))


def test_a_flat_jpeg_and_one_with_padded_headers_are_read(any_jpeg_decoder):
    flat = encoded(np.full((256, 256), 128, np.uint8), "JPEG", optimize=True)
    assert flat.endswith(bytes(20) + b"\xff\xd9")
    assert (preprocess(flat, SPEC) == 128).all()
    assert (preprocess(flat.replace(b"\xff\xdb", b"\0\0\xff\xff\xdb", 1), SPEC) == 128).all()


def test_a_progressive_jpeg_needs_its_scans_but_no_end_marker():
    whole, spec = encoded(NOISE, "JPEG", progressive=True), InputSpec(40, 40, 3)
    assert np.array_equal(preprocess(whole[:-2], spec), preprocess(whole, spec))
    for ending in b"", b"\xff\xd9":
        with pytest.raises(PictureError, match="truncated"):
            preprocess(whole[:-500] + ending, spec)


def test_one_photo_as_cameras_and_browsers_save_it(faults):
    whole = preprocess(faults / "jpeg/whole.jpg", SPEC)
    for name in "no-end-marker.jpg", "photo.avif":
        assert distance(preprocess(faults / "jpeg" / name, SPEC), whole).mean() < 3
    with pytest.raises(PictureError, match="part of the image is missing"):
        preprocess(faults / "jpeg/half-then-end-marker.jpg", SPEC)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize(("low", "high"), [(7950, 8077), (0, 4095)])
def test_sixteen_bits_that_would_come_out_blank_are_explained(kind, low, high):
    thermal = np.linspace(low, high, 81).reshape(9, 9).astype(np.uint16)
    with pytest.raises(PictureError, match=f"only from {low} to {high}"):
        preprocess(encoded(thermal, kind), SPEC)
