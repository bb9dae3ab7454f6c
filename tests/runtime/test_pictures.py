import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgecls.errors import PictureError
from edgecls.manifest import InputSpec
from edgecls.preprocessing import preprocess
from samples import distance, encoded, pattern

SPEC = InputSpec(12, 16, 3)
PICTURE = pattern(64, 48)
KINDS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM"]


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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
@given(position=st.integers(0, 700), value=st.integers(0, 255), cut=st.booleans())
def test_a_damaged_file_gives_pixels_or_a_picture_error(kind, position, value, cut):
    content = bytearray(encoded(PICTURE, kind))
    content[position % len(content)] = value
    with suppress(PictureError):
        assert preprocess(content[:position] if cut else content, SPEC).shape == SPEC.shape
