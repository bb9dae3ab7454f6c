"""From a classifier to `model.micro.tflite` and `model.h`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import tee
from pathlib import Path

from edgecls.display.numbers import file_size
from edgecls.errors import OptionError
from edgecls.modelfile.container import read_model_file
from edgecls.modelfile.manifest import ModelWarning
from edgecls.modelfile.targets import TARGETS
from edgecls.system.files import write_file
from edgecls.system.terminal import say
from edgecls.tasks.classification import Classification
from edgecls_devices import Memory
from edgecls_export.graph.fusion import fuse
from edgecls_export.graph.network import Network
from edgecls_export.int8.attempts import int8_attempts
from edgecls_export.micro.entrance import with_integer_entrance
from edgecls_export.micro.header import header_for
from edgecls_export.micro.interpreter import least_arena, open_session, require_interpreter
from edgecls_export.micro.rejection import with_integer_rejection
from edgecls_export.proving import WHOLE, prove
from edgecls_export.subject import Subject
from edgecls_export.targets import convert
from edgecls_export.verification import Reference, Variant
from edgecls_train.rejection import LIMIT

_TARGET = TARGETS["micro"]
# TFLite Micro's plain kernels are slow, so a large network is verified on fewer pictures.
_MACS_TO_VERIFY, _FEWEST_PICTURES = 2e10, 300


def as_one_network(subject: Subject) -> Subject:
    """Without any quick network, and the figures of the pair."""
    require_interpreter()
    manifest = subject.manifest
    if not manifest.task.scores_classes:
        raise OptionError(
            f"--format micro is for classifiers, and this model is {manifest.task.noun}."
        )
    if not subject.quick:
        return subject
    task = Classification(manifest.task.labels, LIMIT)
    return replace(
        subject, manifest=replace(manifest, task=task, networks={}, metrics={}), quick=None
    )


def micro_files(
    subject: Subject, max_drop: float, folder: Path
) -> tuple[dict[str, float], Variant]:
    """The Keras model's figures, and the file's: with rejection if that fits and passes."""
    say("Converting, and verifying in TFLite Micro")
    network = fuse(subject.model, subject.detector, gated=True)
    network = with_integer_entrance(network, subject.manifest.normalization)
    first, again = tee(int8_attempts(network, subject.calibration, None, float_shares=(0, 0)))
    reference = _reference(subject, max_drop)
    if not subject.detector:
        return reference.metrics, _best_of(first, subject, reference, folder)
    rejecting = (with_integer_rejection(each, subject.calibration) for each in first)
    if not (faults := (variant := _best_of(rejecting, subject, reference, folder)).faults):
        return reference.metrics, variant
    message = (
        f"It cannot reject unfamiliar images, because with rejection it {' and '.join(faults)}."
    )
    manifest = replace(
        subject.manifest,
        task=Classification(subject.manifest.task.labels),
        outputs=subject.manifest.outputs[:1],
        warnings=[*subject.manifest.warnings, ModelWarning("no-rejection", message)],
    )
    subject = replace(subject, manifest=manifest, detector=None)
    plain = (replace(each, detector=None) for each in again)
    variant = _best_of(plain, subject, _reference(subject, max_drop), folder)
    if not variant.faults:
        say(f"Warning about {variant.name}: {message}")
    return reference.metrics, replace(variant, notes=[*variant.notes, "no rejection"])


def _reference(subject: Subject, max_drop: float) -> Reference:
    manifest = subject.manifest
    macs = sum(amount for name, amount in manifest.work.items() if name.endswith("macs"))
    most = _MACS_TO_VERIFY / (macs or 100 * manifest.parameters)
    return Reference(subject, max_drop, max(_FEWEST_PICTURES, most))


def _best_of(
    attempts: Iterator[Network], subject: Subject, reference: Reference, folder: Path
) -> Variant:
    manifest = replace(subject.manifest, precision="int8")
    for network in attempts:
        (content,) = convert(network, "int8", ["micro"]).values()
        arena = least_arena(content)
        session = open_session(content, arena)
        variant = prove({WHOLE: content}, _TARGET, folder, manifest, reference, session)
        variant = replace(variant, arena_bytes=arena, notes=[f"{file_size(arena)} of RAM"])
        needed = Memory(arena / 1000, variant.size_bytes / 1000)
        if subject.memory and not subject.memory.holds(needed):
            return replace(variant, faults=[f"needs {needed}, and the board has {subject.memory}"])
        if not variant.faults:
            assert _TARGET.header
            header = header_for(read_model_file(folder / variant.name), arena)
            write_file(folder / _TARGET.header, header)
            say(f"{_TARGET.header} is for your C or C++ program. Times below are this computer's.")
            break
    return variant
