"""Large pictures take what decoding needs and no more, and only if the machine has it."""

import threading

import numpy as np
import pytest
from PIL import Image

from edgecls.errors import PictureError
from edgecls.preprocessing import flattening
from edgecls.preprocessing.formats.pillow import look_at
from edgecls.preprocessing.resize import preprocess
from edgecls.preprocessing.spec import InputSpec
from edgecls.system import memory
from processes import wait_for
from samples import encoded, pattern

SPEC = InputSpec(20, 24, 3)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "LA", "1", "I;16"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
@pytest.mark.parametrize(
    "spec",
    [SPEC, InputSpec(30, 12, 1, rotate=90, crop=(0.1, 0.3, 0.5, 0.6)), InputSpec(200, 30, 3)],
)
def test_strips_give_exactly_the_pixels_of_the_whole(mode, orientation, spec, monkeypatch):
    image = Image.fromarray(pattern(301, 170))
    if mode == "I;16":
        image = Image.fromarray(pattern(301, 170)[..., 2] * np.uint16(250))
    image = image.convert(mode)
    if mode.endswith("A"):
        image.putalpha(image.getchannel(0))
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(image, "PNG", exif=exif)
    whole = preprocess(content, spec)
    monkeypatch.setattr(flattening, "_MOST_AT_ONCE", 100)
    monkeypatch.setattr(flattening, "_STRIP", 5000)
    assert np.array_equal(preprocess(content, spec), whole)


def test_a_very_thin_picture_is_refused():
    with pytest.raises(PictureError, match="65,535 pixels a side"):
        preprocess(encoded(np.zeros((1, 2_000_000), np.uint8), "PNG"), SPEC)


def test_only_a_progressive_jpeg_needs_room_for_all_its_pixels(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 20_000_000)
    photo = Image.new("RGB", (4000, 3000), "red")
    assert preprocess(encoded(photo, "JPEG"), SPEC)[0, 0, 0] > 250
    with pytest.raises(PictureError, match="needs 37 MB of memory, and this machine can spare 14"):
        preprocess(encoded(photo, "JPEG", progressive=True), SPEC)


def test_threads_take_turns_where_their_pictures_do_not_fit_together(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 100)
    entered = []

    def decode(size):
        with memory.reserved(size):
            entered.append(size)

    with memory.reserved(50):
        for size in 40, 10:
            threading.Thread(target=decode, args=[size]).start()
        wait_for(lambda: entered)
        entered.append("released")
    wait_for(lambda: len(entered) == 3)
    assert entered == [10, "released", 40]


@pytest.mark.parametrize(
    ("line", "files", "free"),
    [
        ("0::/a/b", {"a/b/memory.max": "max"}, 409_600_000),
        ("0::/a/b", {"a/memory.max": "900", "a/memory.stat": "anon 200\nanon_thp 9"}, 700),
        (
            "4:memory:/elsewhere",
            {"memory/memory.limit_in_bytes": "900", "memory/memory.stat": "total_rss 100"},
            800,
        ),
    ],
)
def test_a_containers_limit_counts(line, files, free, tmp_path, monkeypatch):
    files |= {"meminfo": "MemFree: 1 kB\nMemAvailable:  400000 kB\n", "self/cgroup": line}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "PROC", tmp_path)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    assert memory.free_bytes() == free


@pytest.mark.parametrize("options", [{}, {"lossless": True}, {"exif": b"Exif\0\0II*\0"}])
def test_a_webps_size_is_known_before_it_is_opened(options):
    assert look_at(encoded(pattern(301, 170), "WEBP", **options)).size == (301, 170)
