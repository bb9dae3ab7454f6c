"""Released models depend on these pixels. A golden file changes only with a new resize rule."""

import io
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from edgecls.preprocessing import decode
from edgecls.preprocessing.formats.jpeg import read_header, without_fine_detail
from edgecls.preprocessing.resize import preprocess, resize
from edgecls.preprocessing.spec import NEAR_RULE, InputSpec
from samples import distance, encoded, pattern

GOLDEN = Path(__file__).parent / "golden"
SPEC = InputSpec(24, 32, 3)
GOLDEN_CASES = {
    "array": (pattern(203, 151), SPEC),
    "array-grey": (pattern(203, 151), InputSpec(24, 32, 1)),
    "array-enlarged": (pattern(21, 13), SPEC),
    "array-slightly-reduced": (pattern(39, 29), SPEC),
    "jpeg-eighth": (GOLDEN / "source.jpg", SPEC),
    "jpeg-half": (GOLDEN / "source.jpg", InputSpec(80, 80, 3)),
    "jpeg-grey": (GOLDEN / "source.jpg", InputSpec(40, 40, 1)),
}


@pytest.mark.parametrize("name", GOLDEN_CASES)
def test_pixels_match_the_golden_file(name):
    golden = np.atleast_3d(Image.open(GOLDEN / f"{name}.png"))
    # The resizer's fixed-point rounding differs by CPU.
    assert distance(preprocess(*GOLDEN_CASES[name]), golden).max() <= 2


@given(st.integers(8, 400), st.integers(8, 400), st.integers(4, 96), st.integers(4, 96))
def test_resizing_is_pillows_bicubic_to_within_a_level(width, height, new_width, new_height):
    source = np.asarray(Image.fromarray(pattern(40, 30)).resize((width, height)))
    expected = Image.fromarray(source).resize((new_width, new_height), Image.Resampling.BICUBIC)
    assert distance(preprocess(source, InputSpec(new_height, new_width, 3)), expected).mean() < 1


@pytest.mark.parametrize("width", [70, 101, 333, 1920])
def test_stripes_finer_than_the_output_become_grey(width):
    stripes = np.tile(np.arange(width, dtype=np.uint8) % 2 * 255, (50, 1))
    assert distance(preprocess(stripes, InputSpec(32, 32, 1))[:, 2:-2], 128).max() < 12


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(kind, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = tmp_path / "picture"
    path.write_bytes(encoded(pattern(400, 240), kind, exif=exif))
    upright = preprocess(np.asarray(ImageOps.exif_transpose(Image.open(path))), SPEC)
    for source in path, path.read_bytes(), Image.open(path):
        assert distance(preprocess(source, SPEC), upright).mean() < 3


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(31, 23), (67, 51), (131, 99), (801, 603), (900, 50)])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_both_jpeg_decoders_give_the_same_pixels(size, channels, options, monkeypatch):
    content, spec = encoded(pattern(*size), "JPEG", **options), InputSpec(24, 32, channels)
    fast = preprocess(content, spec)
    monkeypatch.setattr(decode, "simplejpeg", None)
    assert np.array_equal(preprocess(content, spec), fast)


@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"restart_marker_rows": 1}])
def test_a_progressive_jpeg_loses_most_of_its_bytes_and_none_of_its_pixels(options):
    noise = np.random.default_rng(0).integers(0, 256, (301, 403, 1), np.uint8).repeat(3, axis=2)
    whole = encoded(noise // 2 + pattern(403, 301) // 2, "JPEG", progressive=True, **options)
    short = without_fine_detail(whole, read_header(whole))
    assert len(short) < len(whole) / 2
    assert np.array_equal(*(simplejpeg.decode_jpeg(c, min_width=1) for c in (short, whole)))
    assert without_fine_detail(whole[:-500], read_header(whole)) == whole[:-500]


def test_a_large_jpeg_is_decoded_small_but_never_under_the_input_size():
    content = encoded(pattern(1600, 400), "JPEG")
    assert decode.decode(content, SPEC).pixels.shape == (50, 200, 3)
    assert decode.decode(content, InputSpec(101, 32, 3)).pixels.shape == (200, 800, 3)


@pytest.mark.parametrize(
    ("size", "side", "decoded"),
    [
        ((500, 375), 224, 250),
        ((500, 333), 224, 500),
        ((256, 256), 140, 256),
        ((300, 225), 128, 150),
    ],
)
def test_the_near_rule_takes_a_scale_with_about_the_inputs_pixels(size, side, decoded):
    content = encoded(pattern(*size), "JPEG")
    assert decode.decode(content, InputSpec(side, side, 3, NEAR_RULE)).pixels.shape[1] == decoded
    assert decode.decode(content, InputSpec(side, side, 3)).pixels.shape[1] == size[0]


SPECS = st.builds(
    InputSpec,
    *(st.integers(8, 120), st.integers(8, 120), st.just(3), st.just(NEAR_RULE)),
    st.sampled_from([0, 90]),
    st.sampled_from([None, (0.125, 0.125, 0.75, 0.75)]),
)


@given(SPECS, SPECS, st.sampled_from(["JPEG", "PNG", "image", "array"]), st.booleans())
def test_a_second_network_gets_the_pixels_that_it_would_get_alone(first, second, kind, in_strips):
    pixels = pattern(331, 247)
    source = {"image": Image.fromarray(pixels), "array": pixels}.get(kind)
    source = encoded(pixels, kind) if source is None else source
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("edgecls.preprocessing.flattening.needs_strips", lambda *_: in_strips)
        again = decode.decode_again(decode.decode(source, first), second)
        assert np.array_equal(resize(again, second), preprocess(source, second))


@pytest.mark.parametrize(
    ("kind", "side", "kept"), [("JPEG", 48, 1), ("JPEG", 99, 0), ("PNG", 99, 1)]
)
def test_a_picture_is_decoded_again_only_for_another_scale(kind, side, kept):
    decoded = decode.decode(encoded(pattern(640, 480), kind), SPEC)
    assert (decode.decode_again(decoded, InputSpec(side, side, 3)) is decoded) == kept


def test_a_picture_that_was_already_turned_upright_is_not_turned_again():
    exif = Image.Exif()
    exif[0x0112] = 6
    content = encoded(pattern(64, 48), "PNG", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert distance(preprocess(upright, SPEC), preprocess(content, SPEC)).mean() < 2


def test_a_view_of_an_array_gives_the_same_pixels_as_a_copy():
    view = pattern(90, 60)[5:50, ::2, ::-1]
    assert np.array_equal(preprocess(view, SPEC), preprocess(view.copy(), SPEC))


def test_real_photos_in_all_orientations_come_out_alike(data):
    first, *others = (preprocess(p, SPEC) for p in sorted(data.glob("formats/orientation/*.jpg")))
    assert len(others) == 7
    assert all(distance(first, other).mean() < 3 for other in others)
