"""The cases of `speed.py` that need TensorFlow: `label`, and the phases of `train`."""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import sleep

import numpy as np

import edgecls
from edgecls.preprocessing.spec import NEAR_RULE, InputSpec
from harness import EDGECLS, data_folder, large_photos, many_photos
from racing import compare, process, seconds

BY_HAND = [sys.executable, str(Path(__file__).with_name("by_hand_training.py"))]
SIDE = 128


def _folders(out):
    return {
        "300 photos": many_photos(out, 300),
        "3,000 photos": many_photos(out, 3000),
        "50 photos of 1080p": large_photos(out),
    }


def _decoded(folder, side=SIDE):
    from edgecls_train.data.examples import decode_split

    split = edgecls.read_dataset(folder).splits["train"]
    return decode_split(split, InputSpec(side, side, 3, NEAR_RULE), "photos")


def phases(out):
    import by_hand_training as by_hand
    from edgecls_train.fit.inference import outputs_of
    from edgecls_train.rejection import synthetic
    from edgecls_train.rejection.detector import fit_detector
    from edgecls_train.search.heads import fit_head

    network = by_hand.backbone(SIDE)
    clutter = network.predict(synthetic.clutter((SIDE, SIDE, 3), 300), verbose=0)
    for name, folder in _folders(out).items():
        race = partial(compare, rounds=1 if "3,000" in name else 3)
        ways = partial(_decoded, folder), partial(by_hand.decode, folder, SIDE)
        race(f"Decoding, {name}", "`tf.data`", *ways)
        examples = _decoded(folder)
        rows, targets = outputs_of(network, examples), examples.targets
        ways = (
            lambda folder=folder: outputs_of(network, _decoded(folder)),
            partial(by_hand.features, network, folder),
        )
        race(f"Decoding and features, {name}", "`Model.predict`", *ways)
        if "1080p" in name:
            continue
        ways = partial(fit_head, rows, targets, 2), partial(by_hand.held_out_answers, rows, targets)
        race(f"A cross-validated last layer, {name}", "`RidgeClassifierCV`", *ways)

        def reject(rows=rows, targets=targets):
            return fit_detector(["head"], [rows], targets, len(rows), [clutter]).scores([rows])

        ways = reject, partial(by_hand.unfamiliarity, rows, targets)
        race(f"Learning what is unfamiliar, {name}", "`LedoitWolf`", *ways)


def fine_tuning(out):
    import by_hand_training as by_hand
    from edgecls_train.fit.loop import fit
    from edgecls_train.search.tuning import tuner
    from edgecls_train.search.tuning.distillation import make_objective, make_student

    def tune(folder, epochs):
        recipe = replace(tuner._RECIPE, epochs=epochs)
        stored = _decoded(folder, round(SIDE * tuner._STORED_LARGER))
        lessons = np.zeros((len(stored), 1), np.float32)
        start = _decoded(folder).balanced_sample(tuner.STARTING_PICTURES, 0)
        student = make_student(by_hand.backbone(SIDE), 2, start, lessons)
        fit(student, make_objective(2, lessons, 0.1), recipe, stored, None, seed=0)

    for count, epochs in (300, 5), (3000, 1):
        folder = many_photos(out, count)
        ways = partial(tune, folder, epochs), partial(by_hand.fine_tune, folder, SIDE, epochs)
        compare(f"Fine-tuning, {count:,} photos × {epochs}", "`Model.fit`", *ways, rounds=1)


def from_scratch(out):
    weather = data_folder() / "weather/train"  # 300 cats and dogs are too few to learn from
    for folder, count, epochs in (weather, 842, 10), (many_photos(out, 3000), 3000, 15):
        with tempfile.TemporaryDirectory() as home:
            flags = "--arch", "cnn", "--epochs", epochs, "--out", f"{home}/run"
            ways = (
                process(*EDGECLS, "train", folder, *flags),
                process(*BY_HAND, "from_scratch", "cnn", folder, 40, epochs, f"{home}/cnn.keras"),
            )
            name = f"`train --arch cnn`, {count:,} photos × {epochs}, command"
            compare(name, "`ImageDataGenerator`", *ways, rounds=1)


def labelling(out):
    """Until every photo has been read and grouped, with nothing cached."""
    import by_hand_training as by_hand
    from edgecls_train.labelling.pile import open_pile
    from edgecls_train.labelling.session import Session
    from labeller import flat_copy, labelled

    def from_python(folder):
        with open_pile(folder) as pile, (session := Session(pile, None, None)).reading():
            while not session.state()["finished"]:
                sleep(0.2)

    def by_command(folder):
        with labelled(folder) as page:
            while not page.refresh()["finished"]:
                sleep(0.2)

    def on_a_copy(source, label):
        with tempfile.TemporaryDirectory() as home:
            flat_copy(source, folder := Path(home, "photos"))
            return seconds(partial(label, folder))

    def by_script(folder):
        process(*BY_HAND, "similar_photos", folder)()

    for name, source in _folders(out).items():
        race = partial(compare, clock=partial(on_a_copy, source), rounds=3)
        ways = from_python, by_hand.similar_photos
        race(f"`label`, {name}, Python", "Keras and scikit-learn", *ways)
        race(f"`label`, {name}, command", "The same script", by_command, by_script)


TRAINING_CASES = phases, fine_tuning, from_scratch, labelling
