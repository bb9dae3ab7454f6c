"""`edgecls label` with a simulated user, and `train --from` on what a device has saved.

PYTHONPATH=tests python benchmarks/labelling.py [--out FOLDER] [CASE ...]

The user answers from the true labels, through the page's HTTP interface. Naming a group is one
action, and each image that is clicked out of it is another.
"""

import json
import random
import re
import shutil
from pathlib import Path
from time import perf_counter, sleep

import numpy as np

from edgecls import evaluate, load
from harness import (
    DOOR,
    data_folder,
    edgecls,
    exported,
    many_photos,
    print_header,
    print_row,
    run_cases,
)
from labeller import answer, flat_copy, follow_the_page, labelled, labels_on_disk
from scale import make_photos

ACTIONS = {"catsdogs": 40, "weather": 100, "grocery": 450}


def one_at_random(page, truth, actions):
    """Pictures are numbered in the order of their names, which is random."""
    for number, label in enumerate([*truth.values()][:actions]):
        page.act("name", label=label, pictures=[number])


def share_right(page, folder, truth):
    if page.state["waiting"]:
        page.act("accept")
    found = labels_on_disk(folder)
    assert found.keys() == truth.keys()
    return np.mean([found[name] == truth[name] for name in truth])


def accuracy(out, seeds=3):
    print_header("Data", "Actions", "Labels right", "Least", "Its estimate", "In random order")
    for name, actions in ACTIONS.items():
        figures = []
        for seed in range(seeds):
            folder, source, row = out / f"pile-{name}", data_folder() / name / "train", []
            for user in follow_the_page, one_at_random:
                truth = flat_copy(source, folder, seed)
                with labelled(folder) as page:
                    page.wait_until_read(600)
                    user(page, truth, actions)
                    doubted = page.state["waiting"] * (1 - (page.state["estimate"] or 0))
                    row += [share_right(page, folder, truth), 1 - doubted / len(truth)]
            figures.append(row)
        right, estimate, at_random, _ = np.mean(figures, axis=0)
        shares = right, min(row[0] for row in figures), estimate, at_random
        print_row(f"{name}, {len(truth):,}", actions, *(f"{each:.1%}" for each in shares))


def wrong_labels(out):
    """One label in twenty is changed at random."""
    print_header("Data", "Changed", "Shown for review", "Of those, changed")
    for name in ACTIONS:
        truth = flat_copy(data_folder() / name / "train", folder := out / f"pile-{name}")
        chance, classes = random.Random(0), sorted(set(truth.values()))
        changed = set(chance.sample(sorted(truth), len(truth) // 20))
        for file, label in truth.items():
            home = chance.choice([n for n in classes if n != label]) if file in changed else label
            (folder / home).mkdir(exist_ok=True)
            (folder / file).rename(folder / home / file)
        with labelled(folder) as page:
            page.wait_until_read(600)
            shown = set()
            while group := page.state["review"]:
                shown |= {each["name"] for each in group["pictures"]}
                page.act("name", **answer(group, truth)[1])
        print_row(name, len(changed), len(shown), len(shown & changed))


def speed(out):
    print_header(
        *("Photos", "First group", "All read", "First group, second start", "All read"),
        *("An action", "The slowest", "The slowest while reading", "Accepting all", "Peak memory"),
    )
    for count in 2000, 20_000:
        folder = out / f"pile-{count}-{random.getrandbits(32)}"  # whose features are not cached
        truth, cells, while_reading, peak = flat_copy(many_photos(out, count), folder), [], [], 0
        for start in range(2):
            began = perf_counter()
            with labelled(folder) as page:
                while not page.refresh()["group"]:
                    sleep(0.1)
                cells.append(perf_counter() - began)
                while not page.refresh()["finished"]:
                    while_reading += follow_the_page(page, truth, 3)[:1] if not start else []
                    sleep(0.2 if start else 2)
                cells.append(perf_counter() - began)
                if start:
                    seconds, began = follow_the_page(page, truth, 100), perf_counter()
                    page.act("accept")
                    accepting = perf_counter() - began
                peak = max(peak, peak_megabytes(page.process))
        times = np.median(seconds), max(seconds), max(while_reading, default=0), accepting
        cells = [*(f"{each:.1f} s" for each in cells), *(f"{1e3 * each:.0f} ms" for each in times)]
        print_row(f"{count:,}", *cells, f"{peak:,.0f} MB")
        shutil.rmtree(folder)


def many_classes(out):
    """Ten photos of each class, of which three are labelled already."""
    print_header("Photos", "Classes", "All read", "An action", "The slowest", "Peak memory")
    for classes in 81, 810:
        source, folder = make_photos(out, 30 * classes, classes), out / f"pile-of-{classes}"
        shutil.rmtree(folder, ignore_errors=True)
        truth = {}
        for path in source.glob("*/?.jpg"):
            truth[name := f"{len(truth)}.jpg"] = path.parent.name
            home = folder / path.parent.name if int(path.stem) < 3 else folder
            home.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, home / name)
        began = perf_counter()
        with labelled(folder) as page:
            while not page.refresh()["finished"]:
                sleep(1)
            reading, seconds = perf_counter() - began, follow_the_page(page, truth, 200)
            peak = peak_megabytes(page.process)
        times = (f"{1e3 * each:.0f} ms" for each in (np.median(seconds), max(seconds)))
        print_row(f"{len(truth):,}", classes, f"{reading:.0f} s", *times, f"{peak:,.0f} MB")


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1e6


def second_week(out):
    """The cropped door is given ten night frames of each class, and tried on the other hundred."""
    door, first = data_folder() / "garage/door", out / "door-first"
    if not (note := out / "door-first.json").exists():
        began = perf_counter()
        edgecls("train", door / "train", "--crop", DOOR, "--out", first)
        note.write_text(json.dumps(perf_counter() - began))
    print_header("Night frames", "First run", "--from", "Night right", "Another day right")
    for seed in range(3):
        shutil.rmtree(home := out / f"door-night-{seed}", ignore_errors=True)
        shutil.copytree(door / "night", home / "rest")
        for label in (home / "rest").iterdir():
            (home / "given" / label.name).mkdir(parents=True)
            for path in random.Random(seed).sample(sorted(label.iterdir()), 10):
                path.rename(home / "given" / label.name / path.name)
        began = perf_counter()
        edgecls("train", door / "train", home / "given", "--from", first, "--out", home / "run")
        seconds = json.loads(note.read_text()), perf_counter() - began
        edgecls("export", home / "run", "--int8", "--format", "tflite")
        model = load(exported(home, "run", door))
        scores = (evaluate(model, each).outcomes for each in (home / "rest", door / "other-day"))
        right = (f"{np.mean([each.is_right for each in outcomes]):.1%}" for outcomes in scores)
        print_row(f"Draw {seed + 1}", *(f"{each:.0f} s" for each in seconds), *right)


if __name__ == "__main__":
    run_cases(__doc__, accuracy, wrong_labels, speed, many_classes, second_week)
