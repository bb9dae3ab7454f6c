"""A camera's view of a door and three parking spaces, put together from `garage/` in the data."""

import csv
import itertools
import threading
from contextlib import contextmanager, suppress

import numpy as np
from PIL import Image

from processes import wait_for
from samples import encoded

CROPS = {
    "door": (455, 170, 90, 80),
    "left": (35, 262, 70, 90),
    "middle": (115, 262, 70, 90),
    "right": (195, 262, 70, 90),
}
SPACES = list(CROPS)[1:]
SIZE = 640, 360
_FOR_TRAINING = 40  # of the 60 frames of the spaces


def box(name):
    left, top, width, height = CROPS[name]
    return left, top, left + width, top + height


def parking(data):
    """Each frame's file, and the state of its spaces."""
    with (data / "garage/parking/occupied.csv").open() as file:
        return [
            (
                data / "garage/parking" / row["file"],
                {n: "taken" if int(row[n]) else "free" for n in SPACES},
            )
            for row in csv.DictReader(file)
        ]


def write_spaces(data, folder):
    """The crops to train the spaces' one model on."""
    for path, states in parking(data)[:_FOR_TRAINING]:
        for name, state in states.items():
            (folder / state).mkdir(parents=True, exist_ok=True)
            Image.open(path).crop(box(name)).save(folder / state / f"{name}{path.name}", quality=95)
    return folder


def views(data):
    """Pictures that no model was trained on, each with every region's true state."""
    doors = itertools.cycle(["shut", "open", "open", "shut"])
    for number, (path, states) in enumerate(parking(data)[_FOR_TRAINING:]):
        door = next(doors)
        picture = Image.open(data / f"garage/door/other-day/{door}/{number}.jpg")
        picture.paste(Image.open(path).crop((0, 245, 290, 360)), (0, 245))
        yield picture, {"door": door, **states}


def with_noise(picture, random, sigma=2.0):
    noise = random.standard_normal((picture.height, picture.width, 1), np.float32) * sigma
    return (np.asarray(picture) + noise).clip(0, 255).astype(np.uint8)


def scene_text(door, spaces, **options):
    """The door's crop is inside its model."""
    lines = [f"{key} = {value!r}" for key, value in {"size": list(SIZE), **options}.items()]
    lines.append(f"[regions.door]\nmodel = '{door}'")
    lines += (f"[regions.{n}]\nmodel = '{spaces}'\ncrop = {list(CROPS[n])}" for n in SPACES)
    return "\n".join(lines) + "\n"


@contextmanager
def filming(server, showing):
    """Ten frames a second, of whatever the list `showing` then holds."""
    stop = threading.Event()

    def film(pipe):
        random = np.random.default_rng(0)
        with suppress(BrokenPipeError):
            while not stop.wait(0.09):
                picture = showing.pop(0) if len(showing) > 1 else showing[0]
                pipe.write(encoded(with_noise(picture, random), "JPEG", quality=92))

    with server:
        (thread := threading.Thread(target=film, args=[server.camera])).start()
        try:
            wait_for(server.is_publishing)
            yield
        finally:
            stop.set()
            thread.join()
