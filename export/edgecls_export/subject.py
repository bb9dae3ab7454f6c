"""What is exported: a Keras model, what its files will say of it, and pictures to prove it on."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from edgecls.modelfile.manifest import QUICK, AttachedNetwork, Manifest
from edgecls.tasks.autoencoder import with_noise
from edgecls_devices import Memory
from edgecls_export.int8.ranges import CALIBRATION_PICTURES
from edgecls_train.backend import keras
from edgecls_train.data.augmentation import Augmentation
from edgecls_train.data.examples import Examples
from edgecls_train.rejection import Detector
from edgecls_train.run.record import Run
from edgecls_train.tasks import training_for
from edgecls_train.tasks.training import COMPARED
from edgecls_train.work import network_work


@dataclass(frozen=True)
class Subject:
    model: keras.Model  # from pixels, 0 to 255, to probabilities or a picture
    manifest: Manifest
    calibration: Examples
    validation: Examples
    scored: bool  # whether `validation` has what scoring takes, such as the model's classes
    folder: Path  # where its files go by default
    detector: Detector | None
    quick: "Subject | None" = None  # with the same pictures, at its own input
    memory: Memory | None = None  # of the microcontroller that it is for


def from_run(run: Run) -> Subject:
    model, training = run.load_model(), training_for(run.task)
    calibration = training.to_calibrate(run.load_examples("training"))
    if sigma := run.noise:  # int8 must cover what it will meet
        pixels = calibration[: 2 * CALIBRATION_PICTURES].pixels()
        pixels[::2] = with_noise(pixels[::2], sigma, np.random.default_rng(0))
        calibration = Examples.of(pixels, calibration.targets[: len(pixels)])
    calibration = calibration.varied(Augmentation(light=run.light), seed=0)
    networks = {
        name: AttachedNetwork(None if part.after else run.input, [part.output])
        for name, part in training.parts.items()
    }
    manifest = Manifest(
        task=run.task,
        architecture=run.architecture,
        parameters=run.parameters,
        input=run.input,
        outputs=list(run.task.outputs),
        networks=networks | ({QUICK: run.quick} if run.quick else {}),
        normalization=run.normalization,
        precision="fp32",
        work=asdict(network_work(model, run.input.height, run.input.width)),
        metrics={
            name if name.startswith("expected") else f"keras_{name}": value
            for name, value in run.metrics.items()
            if not name.startswith(COMPARED)
        },
        provenance=run.provenance,
        warnings=run.warnings,
    )
    validation, folder = run.load_examples("validation"), run.folder / "export"
    detector, quick = run.load_detector(), from_run(run.quick_part) if run.quick_part else None
    return Subject(
        model, manifest, calibration, validation, True, folder, detector, quick, run.memory
    )
