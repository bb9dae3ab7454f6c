"""Whatever is done to a file, reading it ends soon, in its true contents or in a clear error."""

import gzip
import io
import json
import multiprocessing
import struct
import zipfile
import zlib
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import capped
from edgecls.errors import DataError, ModelError, PictureError
from edgecls.modelfile.container import read_model_file, seal
from samples import encoded, idx, pattern

SECONDS = 20
X = np.random.default_rng(0).integers(0, 256, (12, 6, 6), np.uint8)
PICTURE = pattern(64, 48)


@pytest.fixture(scope="module")
def attempt(tmp_path_factory):
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, capped.cap) as pool:

        def attempt(read, name, content):
            path = tmp_path_factory.mktemp("damaged") / name
            path.write_bytes(content)
            place = path.parent if "idx" in name else path
            return pool.submit(capped.outcome, read, place).result(SECONDS)

        yield attempt


@st.composite
def damage(draw):
    """Cut short, one byte flipped, or a huge number where a size may be. Mostly near the ends."""
    kind = draw(st.sampled_from(["cut", "flip", "huge"]))
    where = draw(st.integers(-200, 200) | st.integers(0, 10**7))
    bit, huge = draw(st.integers(0, 7)), draw(st.sampled_from([b"\x7f\xff\xff\x7f", b"\0\0\x3a\0"]))

    def apply(content):
        at = where % len(content)
        if kind == "cut":
            return content[:at]
        new = bytes([content[at] ^ 1 << bit]) if kind == "flip" else huge
        return content[:at] + new + content[at + len(new) :]

    return apply


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM"])
@given(spoil=damage())
def test_a_picture(kind, spoil, attempt):
    result = attempt(capped.picture, "a.jpg", spoil(encoded(PICTURE, kind)))
    assert isinstance(result, PictureError) or result == (12, 16, 3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM"])
@given(share=st.floats(0, 0.9))
def test_a_picture_that_is_cut_short_never_passes(kind, share, attempt):
    content = encoded(PICTURE, kind)
    assert isinstance(
        attempt(capped.picture, "a", content[: int(share * len(content))]), PictureError
    )


@pytest.mark.parametrize(
    ("side", "message"), [(60_000, "over the limit"), (15_000, "truncated|mem")]
)
def test_a_png_that_declares_a_huge_size(side, message, attempt):
    content = bytearray(encoded(PICTURE, "PNG"))
    struct.pack_into(">II", content, 16, side, side)
    struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    with pytest.raises(PictureError, match=message + "|data stream"):
        raise attempt(capped.picture, "a.png", content)


@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, mtime=0)])
@given(spoil=damage())
def test_an_idx_file(pack, spoil, attempt):
    result = attempt(capped.dataset, "images-idx3-ubyte", spoil(pack(idx(X))))
    if not isinstance(result, DataError):  # a bare file has no checksum, so a pixel may change
        assert len(result) == 12 if pack is bytes else b"".join(result) == X.tobytes()


@given(spoil=damage())
def test_an_npz_file(spoil, attempt):
    result = attempt(capped.dataset, "a.npz", spoil(zipped({"x.npy": npy(X)})))
    assert isinstance(result, DataError) or b"".join(result) == X.tobytes()


@given(spoil=damage())
def test_a_zip_file(spoil, attempt):
    files = {f"{c}/{n}.png": encoded(X[n], "PNG") for c in "ab" for n in range(2)}
    result = attempt(capped.dataset, "a.zip", spoil(zipped(files)))
    assert isinstance(result, DataError) or result == ["0.png", "1.png"] * 2


@given(
    start=st.sampled_from(["../", "a/../../", "/", "..\\", "C:\\", "a\\..\\..\\", "//host/share/"]),
    more=st.integers(0, 3),
)
def test_a_path_that_climbs_out_of_an_archive(start, more, attempt, tmp_path_factory):
    files = {"a/0.png": encoded(X[0], "PNG"), f"{start}{'../' * more}escaped.png": b"x"}
    assert "leads out of it" in str(attempt(capped.dataset, "a.zip", zipped(files)))
    assert not list(tmp_path_factory.getbasetemp().glob("home*/archives/**/escaped.png"))


def test_a_table_in_an_archive_cannot_name_a_file_outside_it(attempt, photo):
    files = {"a.png": encoded(X[0], "PNG"), "labels.csv": f"a.png,x\n{photo},y\n"}
    assert "outside it" in str(attempt(capped.dataset, "a.zip", zipped(files)))


def test_an_archive_that_declares_a_huge_size(attempt):
    content = bytearray(zipped({"a/0.png": b"x"}))
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, 4_000_000_000)
    assert "The limits are" in str(attempt(capped.dataset, "a.zip", content))


@pytest.mark.parametrize("suffix", ["tflite", "onnx"])
@given(spoil=damage())
def test_a_model_never_answers(suffix, spoil, attempt, stored_export):
    content = (stored_export / f"model.int8.{suffix}").read_bytes()
    assert isinstance(attempt(capped.model, "model", spoil(content)), ModelError)


@pytest.mark.parametrize("position", range(0, 20, 3))
def test_a_model_whose_record_is_hit_does_not_pass_as_another_tools(position, attempt, model_file):
    content = bytearray(model_file.read_bytes())
    content[content.index(b'{"edgecls_sha256') + position] ^= 1
    assert "damaged" in str(attempt(capped.model, "model", content))


VALUES = st.sampled_from([None, -1, 0, 10**12, 0.5, "", "../x", [], [1], {}, {"a": None}, True])


@given(data=st.data(), value=VALUES)
def test_a_wrong_manifest_under_a_right_checksum(data, value, attempt, stored_export):
    file = read_model_file(stored_export / "model.int8.onnx")
    record = file.content[file.content.index(b'{"format_version"') :].decode("latin-1")
    released, length = json.JSONDecoder().raw_decode(record)
    was, stored = (
        record[:length].encode(),
        data.draw(st.sampled_from([released, file.manifest.to_json()])),
    )
    stored = json.loads(json.dumps(stored | {"provenance": {}, "work": {}}))  # room for the value
    part = data.draw(st.sampled_from([stored, stored["input"]]))
    part[data.draw(st.sampled_from(sorted(part)))] = value
    content = seal(file.content.replace(was, json.dumps(stored).encode().ljust(len(was))))
    result = attempt(capped.model, "model", content)
    assert isinstance(result, ModelError) or result in file.manifest.task.labels
