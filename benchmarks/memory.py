"""The memory that decoding a large picture takes, beside what the runtime reserves for it.

python benchmarks/memory.py [--out FOLDER]

Each picture is 24 MP, and is decoded for a 96 px model in a process of its own.
"""

import io
import subprocess
import sys

import numpy as np
from PIL import Image

from harness import data_folder, print_header, print_row, run_cases

MEASURE = """
import sys
from edgecls.preprocessing import decode
from edgecls.latency.footprint import peak_rss_mb
from edgecls.preprocessing import InputSpec
from edgecls.preprocessing import preprocess

asked, reserve = [0], decode.reserved
decode.reserved = lambda size: (asked.append(size), reserve(size))[1]
small, content = (open(name, "rb").read() for name in sys.argv[1:])
preprocess(small, InputSpec(96, 96, 3))
before = peak_rss_mb()
preprocess(content, InputSpec(96, 96, 3))
print(peak_rss_mb() - before, max(asked) / 2**20)
"""
KINDS = [
    ("JPEG", "RGB", {}),
    ("JPEG", "RGB", {"progressive": True}),
    ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
    ("JPEG", "CMYK", {}),
    *(("PNG", mode, {"compress_level": 1}) for mode in ("P", "RGB", "RGBA", "I;16")),
    ("GIF", "P", {"disposal": 2}),
    ("BMP", "RGB", {}),
    ("PPM", "RGB", {}),
    ("TIFF", "RGB", {}),
    ("TIFF", "RGBA", {"compression": "tiff_lzw", "strip_size": 1 << 30, "tiffinfo": {274: 6}}),
    ("WEBP", "RGB", {"method": 0}),
    ("WEBP", "RGBA", {"lossless": True, "method": 0, "quality": 0}),
    ("AVIF", "RGB", {"speed": 10}),
    ("AVIF", "RGBA", {"speed": 10, "subsampling": "4:4:4"}),
]


def encoded(image, kind, mode, options):
    if mode == "I;16":
        image = Image.fromarray(np.asarray(image.convert("L")) * np.uint16(257))
    image = image.convert(mode)
    if mode == "RGBA":
        image.putalpha(image.getchannel("G"))
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def measure(name, small, large):
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, small, large])
    taken, reserved = map(float, printed.split())
    print_row(name, f"{taken:.0f}", f"{reserved:.0f}" if reserved else "")


def pictures(out):
    print_header("Picture", "Taken, MiB", "Reserved, MiB")
    photo = Image.open(data_folder() / "formats/cameras/jolla.jpg")
    for number, (kind, mode, options) in enumerate(KINDS):
        paths = {out / f"memory-{number}-{side}": (side, side * 2 // 3) for side in (60, 6000)}
        for path, size in paths.items():
            if not path.exists():
                path.write_bytes(encoded(photo.resize(size), kind, mode, options))
        measure(" ".join([kind, mode, *options]), *paths)
    for path in sorted(data_folder().glob("formats/cameras/*.HEIC")):
        measure(path.name, data_folder() / "formats/cameras/jolla.jpg", path)


if __name__ == "__main__":
    run_cases(__doc__, pictures)
