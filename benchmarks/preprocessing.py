"""Decoding and resizing, beside the other libraries that antialias.

python benchmarks/preprocessing.py
"""

import io
from functools import partial

import cv2
import numpy as np
from PIL import Image

from edgecls.latency.timing import median_ms
from edgecls.manifest import InputSpec
from edgecls.preprocessing import preprocess
from harness import data_folder, print_header, print_row

SIZE = (128, 128)
cv2.setNumThreads(1)


def with_pillow(source):
    if isinstance(source, bytes):
        image = Image.open(io.BytesIO(source))
        image.draft("RGB", SIZE)
    else:
        image = Image.fromarray(source)
    return np.asarray(image.resize(SIZE, Image.Resampling.BICUBIC))


def with_opencv(source, flag):
    if isinstance(source, bytes):
        source = cv2.imdecode(np.frombuffer(source, np.uint8), flag)
    return cv2.resize(source, SIZE, interpolation=cv2.INTER_AREA)


def main():
    photo = Image.open(data_folder() / "formats/cameras/jolla.jpg")
    print_header(
        "To 128 px", "edgecls, ms", "Pillow with `draft`", "OpenCV, reduced and `INTER_AREA`"
    )
    for name, size, kind, flag in [
        ("300 px JPEG", (300, 225), "JPEG", cv2.IMREAD_COLOR),
        ("300 px PNG", (300, 225), "PNG", cv2.IMREAD_COLOR),
        ("1080p JPEG", (1920, 1080), "JPEG", cv2.IMREAD_REDUCED_COLOR_8),
        ("12 MP JPEG", (4000, 3000), "JPEG", cv2.IMREAD_REDUCED_COLOR_8),
        ("1080p array", (1920, 1080), None, None),
    ]:
        source = np.asarray(photo.resize(size))
        if kind:
            Image.fromarray(source).save(file := io.BytesIO(), kind, quality=85)
            source = file.getvalue()
        ways = (
            partial(preprocess, spec=InputSpec(*SIZE, 3)),
            with_pillow,
            partial(with_opencv, flag=flag),
        )
        rounds = [[median_ms(partial(way, source), 0.1) for way in ways] for _ in range(5)]
        ours, *others = np.median(rounds, axis=0)
        print_row(name, f"{ours:.2f}", *(f"{other / ours:.2f}×" for other in others))


if __name__ == "__main__":
    main()
