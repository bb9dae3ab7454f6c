"""What the benchmarks share: the data, and the command line as a user runs it."""

import argparse
import io
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from time import perf_counter
from typing import Any

from PIL import Image

EDGECLS = [str(Path(sys.executable).with_name("edgecls"))]
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
DOOR = "455,170,90,80"  # the crop of garage/door
BY_HAND = [sys.executable, str(Path(__file__).with_name("by_hand.py"))]


def data_folder() -> Path:
    if "EDGECLS_DATA" not in os.environ:
        sys.exit("Set EDGECLS_DATA to the folder with weather/, catsdogs/ and mnist/.")
    return Path(os.environ["EDGECLS_DATA"])


def edgecls(*arguments: object) -> Any:
    """Run a command with --json, and return what it printed."""
    command = [sys.executable, "-m", "edgecls", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def train_and_export(data: Path, run: Path, *flags: object) -> float:
    """Returns the minutes that the two commands took."""
    start = perf_counter()
    edgecls("train", data, "--out", run, *flags)
    edgecls("export", run, "--int8")
    return (perf_counter() - start) / 60


def own_megabytes(pid: int) -> float:
    """A process's memory that is not file cache."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))) / 1024


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*headings: str) -> None:
    print_row(*headings)
    print_row(*["---"] * len(headings))


def exported(out: Path, name: str, data: str | Path, *flags: object) -> Path:
    """A run's int8 TFLite file. One that is already in `out` is used again."""
    path = out / name / "export" / "model.int8.tflite"
    if not path.exists():
        train_and_export(data_folder() / data, out / name, "--resume", *flags)
    return path


def one_network(out: Path, data: str, size: int) -> Path:
    """A whole MobileNetV4 with no quick network, which a script can run as it is."""
    flags = "--arch", "mobilenetv4", "--size", size, "--fast"
    return exported(out, f"{data}-{size}", data, *flags)


def described(model: Any) -> str:
    networks = [*model.manifest.networks.values(), model.manifest]
    return ", then ".join(f"{each.architecture} at {each.input.width} px" for each in networks)


def pictures_by_size() -> dict[str, tuple[bytes, int]]:
    """One phone photo at four sizes, each with the JPEG reduction that suits a 64 px model."""
    photo, made = Image.open(data_folder() / "formats/cameras/jolla.jpg"), {}
    for name, size, factor in [
        ("12 MP JPEG", (4000, 3000), 8),
        ("1080p JPEG", (1920, 1080), 8),
        ("300 px JPEG", (300, 225), 2),
        ("300 px PNG", (300, 225), 1),
    ]:
        photo.resize(size).save(file := io.BytesIO(), name.split()[-1], quality=85)
        made[name] = file.getvalue(), factor
    return made


def many_photos(out: Path, count: int) -> Path:
    """That many different photos of cats and dogs: random parts of the 2,000, at their size."""
    folder, chance = out / f"photos-{count}", random.Random(0)
    if not folder.exists():
        originals = sorted(data_folder().glob("catsdogs/train/*/*"))
        chance.shuffle(originals)
        for number, path in zip(range(count), cycle(originals)):
            image = Image.open(path).convert("RGB")
            left, top, right, bottom = (0.3 * chance.random() * side for side in image.size * 2)
            box = left, top, image.width - right, image.height - bottom
            (home := out / "partial" / path.parent.name).mkdir(parents=True, exist_ok=True)
            image.resize(image.size, box=box).save(home / f"{number}.jpg", quality=90)
        (out / "partial").rename(folder)
    return folder


def large_photos(out: Path) -> Path:
    """Fifty of the cats and dogs, enlarged to 1080p."""
    if not (folder := out / "photos-1080p").exists():
        for path in sorted(data_folder().glob("catsdogs/test/*/*"))[::20]:
            (home := folder / path.parent.name).mkdir(parents=True, exist_ok=True)
            Image.open(path).convert("RGB").resize((1920, 1080)).save(home / path.name, quality=90)
    return folder


def run_cases(description: str, *cases: Callable[[Path], None]) -> None:
    named = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(named)} [all]")
    parser.add_argument("--out", type=Path, help="where runs and inputs are kept, and found again")
    arguments = parser.parse_args()
    out = arguments.out or Path(tempfile.mkdtemp(prefix="edgecls-benchmark-"))
    out.mkdir(parents=True, exist_ok=True)
    for name in arguments.cases or named:
        named[name](out.resolve())
