"""Fixed-camera data sets, composed from real photos. Their light is not made as training's is."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from harness import data_folder

SIZE = 480, 360
THING, COMPANION, PASSER_BY = (300, 190, 380, 290), (40, 230, 110, 320), (170, 60, 240, 130)
FRAMES = 60  # of each class


@dataclass(frozen=True)
class Case:
    ground: str
    thing: str | None  # what is there in the class "on". Without one, a lamp lights the whole view.
    companion: str | None = None  # it comes and goes with the thing, but only in training
    days: int = 1


CASES = {
    "parcel": Case("weather/train/rain", "grocery/train/Alpro-Fresh-Soy-Milk"),
    "parcel-4-days": Case("weather/train/sunrise", "grocery/train/Alpro-Shelf-Soy-Milk", days=4),
    "pet-and-bag": Case("weather/train/shine", "catsdogs/train/cats", "grocery/train/Lemon"),
    "lamp": Case("grocery/train/Orange", None),
}


def photo(folder, number, size):
    return (
        Image.open(sorted((data_folder() / folder).iterdir())[number]).convert("RGB").resize(size)
    )


def paste(view, folder, number, box):
    view.paste(photo(folder, number, (box[2] - box[0], box[3] - box[1])), box[:2])


def daylight(chance):
    """An exposure in stops, a warmth, and the side that the sun is on."""
    return np.array([chance.uniform(-1.5, 1), chance.uniform(-0.3, 0.3), chance.uniform(-1, 1)])


def shoot(view, light, chance):
    stops, warmth, sun = light
    linear = (np.asarray(view) / 255) ** 2.2 * 2**stops * [1 + warmth, 1, 1 - warmth]
    linear *= 1 + 0.4 * sun * np.linspace(-1, 1, SIZE[0])[:, None]
    noise = np.random.default_rng(chance.getrandbits(32)).normal(0, 2, linear.shape)
    return Image.fromarray((255 * linear ** (1 / 2.2) + noise).clip(0, 255).astype(np.uint8))


def frame(case, on, light, later, chance):
    view = photo(case.ground, 3, SIZE)
    if on and case.thing:
        paste(view, case.thing, 1, THING)
    if case.companion and (chance.random() < 0.5 if later else on):
        paste(view, case.companion, chance.randrange(3) if later else 0, COMPANION)
    if later and chance.random() < 0.3:
        paste(view, "catsdogs/train/dogs", chance.randrange(100), PASSER_BY)
    if not case.thing:
        light = light / 3 - [3 * (not on), 0, 0]
    nudge = (chance.randint(-2, 2), chance.randint(-2, 2)) if later else (0, 0)
    return shoot(view.rotate(0, translate=nudge), light, chance)


def write_case(name, out):
    """`train/` is `days` short sittings. In `other-day/`, each frame has another light."""
    case, chance, root = CASES[name], random.Random(name), Path(out) / name
    if root.exists():
        return root
    days = [daylight(chance) * (case.days > 1) for _ in range(case.days)]
    for number in range(2 * FRAMES):
        on, day = number % 2, number // 2 % case.days
        time = datetime(2026, 5, 1) + timedelta(days=day, seconds=number)
        lights = {"train": days[day] + daylight(chance) / 20, "other-day": daylight(chance)}
        for part, light in lights.items():
            (folder := root / part / ("on" if on else "off")).mkdir(parents=True, exist_ok=True)
            image = frame(case, on, light, part != "train", chance)
            image.save(folder / f"{time:%Y%m%d-%H%M%S}.jpg", quality=85)
    return root
