"""Check the tables in `cores.toml` against emulated counts and, for x86, measured times.

python benchmarks/cost_table.py [--fit]

With --fit, new tables are fitted to every second network and printed. Errors are given for the
networks that a fit does not see.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.optimize import nnls
from scipy.stats import spearmanr

from edgecls import Scene, load
from edgecls.latency import read_photos
from edgecls.latency.photos import photo_work
from edgecls.latency.timing import lap, median_ms
from edgecls_devices import NetworkWork, PhotoWork, find_profile, find_speed
from edgecls_devices.emulation import count_instructions, prepare
from edgecls_devices.estimates import cost
from edgecls_train.architectures import ARCHITECTURES
from edgecls_train.backbones import BACKBONES, build_features, load_weights
from edgecls_train.backend import keras, layers
from harness import data_folder, print_header, print_row
from peers import write_int8

BOARDS = ["pi-32bit", "pi3", "pi4", "pi5"]
CUTS = {
    "mobilenetv2": [(4, 224), (0, 64), (1, 48), (2, 96), (4, 128)],
    "mobilenetv4": [(0, 48), (2, 64), (1, 96), (3, 128), (5, 160), (5, 64), (2, 224)],
    "efficientnet-lite0": [(0, 96), (2, 64), (3, 128)],
}
FROM_SCRATCH = [("mlp", 28), ("tiny", 28), ("cnn", 40), ("mlp", 48), ("tiny", 48)]


def networks():
    for name, weights in load_weights(list(CUTS)).items():
        for cut, size in CUTS[name]:
            pixels, backbone = keras.Input((size, size, 3)), BACKBONES[name]
            (features,) = build_features(backbone, weights, pixels, [backbone.cuts[cut]])
            yield keras.Model(pixels, layers.Dense(4, activation="softmax")(features))
    for name, size in FROM_SCRATCH:
        pixels = keras.Input((size, size, 3))
        yield keras.Model(pixels, ARCHITECTURES[name].build(layers.Rescaling(1 / 255)(pixels), 4))


def next_to_no_network(size):
    pixels = keras.Input((size, size, 3))
    sparse = layers.Conv2D(2, 1, size)(layers.Rescaling(1 / 255)(pixels))
    return keras.Model(pixels, layers.Softmax()(layers.Flatten()(sparse)))


def measure(device, files, photos):
    """Each file's cost before and during inference: instructions on Arm, nanoseconds on x86."""
    if device != "x86":
        counts = count_instructions(prepare(find_profile(device)), files, photos)
        stages = [count.instructions for count in counts]
        return np.array([(each["decode"] + each["resize"], each["infer"]) for each in stages])
    costs, contents = [], read_photos(photos, len(photos))
    for model in map(load, files):
        laps = [[np.ptp(lap(Scene.of(model), each)[:3]) for each in contents] for _ in range(9)]
        infer = partial(model.predict, np.zeros(model.manifest.input.shape, np.uint8))
        costs.append((1e9 * np.median(laps, axis=0).mean(), 1e6 * median_ms(infer, 0.1)))
    return np.array(costs)


def fitted(works, measured):
    """Least squares on the relative error, with no negative costs."""
    amounts = np.array([list(asdict(work).values()) for work in works])
    solution, _ = nnls(amounts / measured[:, None], np.ones(len(works)))
    return {f.name: float(f"{x:.3g}") for f, x in zip(fields(works[0]), solution, strict=True)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    fit = parser.parse_args().fit
    folder = Path(tempfile.mkdtemp(prefix="edgecls-benchmark-"))
    files = [write_int8(model, folder / f"{n}.tflite") for n, model in enumerate(networks())]
    empty = [
        write_int8(next_to_no_network(n), folder / f"{n}px.tflite") for n in (48, 96, 160, 224)
    ]
    works = [NetworkWork(**load(file).manifest.work) for file in files]
    albums = [
        sorted(data_folder().glob(f"{d}/train/*/*"))[::80][:10] for d in ("weather", "catsdogs")
    ]
    photo_works = [
        PhotoWork(**photo_work(read_photos(album, len(album)), load(file).manifest.input))
        for album in albums
        for file in empty
    ]

    def measure_all(device):
        before = np.concatenate([measure(device, empty, album)[:, 0] for album in albums])
        return before, measure(device, files, albums[1][:1])[:, 1]

    measured = {"x86": measure_all("x86")}
    with ThreadPoolExecutor(2) as pool:
        measured |= zip(BOARDS, pool.map(measure_all, BOARDS), strict=True)

    tables = {}
    print_header(
        "Core", "Rank correlation", "Median error", "Worst error", "Preprocessing", "MobileNetV2"
    )
    for device, (before, during) in measured.items():
        core = find_speed(device).core
        if fit:
            tables[core.name] = fitted(works[::2], during[::2]) | fitted(photo_works, before)
            core = replace(core, costs=tables[core.name])
        predicted = np.array([cost(core, work) for work in works])
        errors = np.abs(predicted / during - 1)[1::2]
        photo_errors = np.abs([cost(core, work) for work in photo_works] / before - 1)
        shares = (f"{x:.0%}" for x in (np.median(errors), errors.max(), photo_errors.max()))
        rank = spearmanr(predicted, during).statistic
        print_row(core.name, f"{rank:.3f}", *shares, f"{during[0] / 1e6:.1f} M")
    for name, costs in tables.items():
        print(f"\n[{name}.costs]", *(f"{key} = {x}" for key, x in costs.items()), sep="\n")


if __name__ == "__main__":
    main()
