"""`export`, step by step."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import edgecls
from edgecls.display.numbers import file_size, metric, milliseconds
from edgecls.errors import EdgeclsError, OptionError, look_up
from edgecls.modelfile.manifest import GUESSING, QUICK, ModelWarning, is_supported
from edgecls.modelfile.targets import TARGETS, USUAL_TARGETS, USUAL_VARIANTS
from edgecls.system.terminal import say
from edgecls_export.folder import Staging, check_headers, locked, other_models_files, publish
from edgecls_export.graph.fusion import fuse
from edgecls_export.int8.attempts import int8_attempts
from edgecls_export.keras_files.classifier import Usage, from_keras_file
from edgecls_export.micro.files import as_one_network, micro_files
from edgecls_export.proving import WHOLE, prove
from edgecls_export.subject import Subject, from_run
from edgecls_export.targets import convert
from edgecls_export.verification import Reference, Variant
from edgecls_train.backend import tf
from edgecls_train.report.page import add_exports
from edgecls_train.run.record import Run, open_run

PathLike = str | os.PathLike[str]

_Files = dict[str, dict[str, bytes]]  # by network, and then by target


@dataclass(frozen=True)
class Export:
    folder: Path
    keras_metrics: dict[str, float]
    variants: list[Variant]
    warnings: list[ModelWarning]

    @property
    def failures(self) -> list[str]:
        return [f"{v.name} {' and '.join(v.faults)}" for v in self.variants if v.faults]

    def table(self) -> tuple[list[str], list[list[str]]]:
        names = [
            n for n in self.keras_metrics if is_supported(n, self.warnings) and "count" not in n
        ]
        rows = [["Keras", "", "", *(metric(n, self.keras_metrics[n]) for n in names), ""]]
        for variant in self.variants:
            rows.append(
                [
                    variant.name,
                    "; ".join(["FAILED" if variant.faults else "ok", *variant.notes]),
                    file_size(variant.size_bytes),
                    *(metric(name, variant.metrics.get(name)) for name in names),
                    milliseconds(variant.latency_ms) if variant.engine else "-",
                ]
            )
        on = f" on {self.keras_metrics.get('validation_count', 0):,}"
        headings = [n.replace("_", " ") + (on if "validation" in n else "") for n in names]
        time = "main network's ms" if "passed_on" in names else "inference ms"
        return ["file", "result", "size", *headings, time], rows


class ExportError(EdgeclsError):
    """Some variants failed verification, and were not kept. `export` has everyone's figures."""

    def __init__(self, export: Export) -> None:
        failures = "; ".join(export.failures)
        advice = "Use more images or longer training"
        if any(v.faults and v.name in USUAL_VARIANTS for v in export.variants):
            advice += ", or --fp16"
        if any(v.faults and v.name not in USUAL_VARIANTS for v in export.variants):
            advice += ". For a microcontroller, also try training with a smaller --size"
        super().__init__(f"Not kept: {failures}. {advice}.")
        self.export = export


def export(
    run: Run | PathLike | None = None,
    *,
    int8: bool = False,
    fp16: bool = False,
    formats: Sequence[str] = USUAL_TARGETS,
    out: PathLike | None = None,
    max_drop: float = 1.0,
    force: bool = False,
    replace: bool = False,
    data: PathLike | None = None,
    labels: Sequence[str] | None = None,
    normalize: str | None = None,
    bgr: bool = False,
    size: int | Sequence[int] | None = None,
    center_crop: float | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
) -> Export:
    """Write and verify `run` (by default the newest) in fp32, and in int8 and fp16 if asked.

    The format "micro" is always int8.
    `max_drop` is the accuracy, in points, that a variant may lose. `force` exports a model that
    is no better than guessing, and `replace` removes another model's files from the folder.
    `data` and the keywords after it are for a `.keras` or `.h5` file.
    """
    for file_format in formats:
        look_up(TARGETS, file_format, "format")
    if not formats or not max_drop >= 0:
        raise OptionError("Export needs at least one format, and a --max-drop of 0 or more.")
    usage = Usage(data, labels, normalize, bgr, size, center_crop, file_column, label_column)
    if isinstance(run, str | os.PathLike) and Path(run).is_file():
        say(f"Exporting {run}")
        subject = from_keras_file(Path(run), usage)
    elif usage != Usage():
        raise OptionError(
            "--data and the flags that describe a model are for a .keras or .h5 file."
        )
    else:
        run = run if isinstance(run, Run) else open_run(run)
        say(f"Exporting {run.folder}")
        subject, force = from_run(run), force or (run.fast and not replace)
    for warning in subject.manifest.warnings:
        if warning.kind == GUESSING and not force:
            raise EdgeclsError(
                f"{warning.message} It was not exported. --force exports it all the same."
            )
        say(f"Warning: {warning.message}")

    asked = {"fp32": True, "fp16": fp16, "int8": int8}
    precisions = [name for name, wanted in asked.items() if wanted]
    folder = subject.folder if out is None else Path(out)
    result = _export(subject, precisions, list(dict.fromkeys(formats)), folder, max_drop, replace)
    if isinstance(run, Run):
        with suppress(OSError):  # the run may be read-only, with the files written elsewhere
            add_exports(run, folder, result.failures)
    if any(variant.faults for variant in result.variants):
        raise ExportError(result)
    return result


def _export(
    subject: Subject,
    precisions: list[str],
    formats: list[str],
    folder: Path,
    max_drop: float,
    may_replace: bool,
) -> Export:
    # A GPU would round Keras's own answers by more than a float file may differ from them.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    usual = [name for name in formats if name in USUAL_TARGETS]
    metrics, variants = dict[str, float](), list[Variant]()
    alone = as_one_network(subject) if usual != formats else None
    with locked(folder) as waiting_room:
        others = other_models_files(folder, subject.manifest.provenance, may_replace)
        check_headers(folder, formats)
        if usual:
            metrics, variants = _usual_files(subject, precisions, usual, waiting_room, max_drop)
        if alone:
            own_metrics, variant = micro_files(alone, max_drop, waiting_room)
            metrics, variants = metrics or own_metrics, [*variants, variant]
        publish(variants, waiting_room, folder, others)
    return Export(folder, metrics, variants, subject.manifest.warnings)


def _usual_files(
    subject: Subject, precisions: list[str], targets: list[str], folder: Path, max_drop: float
) -> tuple[dict[str, float], list[Variant]]:
    """The Keras model's figures, and each file's."""
    reference, variants = Reference(subject, max_drop), []
    job = subject.manifest.to_json(), reference.digest, targets, max_drop, edgecls.__version__
    staging = Staging(folder, job)
    for precision in precisions:
        if not (written := staging.recall(precision)):
            say(f"Converting and verifying {precision}")
            written = _best_files(subject, reference, precision, targets, folder)
            staging.remember(precision, written)
        variants += written
    _note_slow_int8(variants)
    return reference.metrics, variants


def _best_files(
    subject: Subject, reference: Reference, precision: str, targets: list[str], folder: Path
) -> list[Variant]:
    """Each time that verification fails, the network to blame takes its next, safer attempt."""
    manifest = replace(subject.manifest, precision=precision)
    mains = _attempts(subject, reference, precision, targets, WHOLE)
    quicks: Iterator[_Files] = iter(())
    if subject.quick and reference.quick:
        quicks = _attempts(subject.quick, reference.quick, precision, targets, QUICK)
    files = next(mains) | next(quicks, {})
    while True:
        written = [
            prove(
                {n: f[name] for n, f in files.items()}, TARGETS[name], folder, manifest, reference
            )
            for name in targets
        ]
        if not any(variant.faults for variant in written):
            return written
        blamed = mains if any(variant.main_network_failed for variant in written) else quicks
        if not (safer := next(blamed, None)):
            return written
        files |= safer


def _attempts(
    subject: Subject, reference: Reference, precision: str, targets: list[str], name: str
) -> Iterator[_Files]:
    network = fuse(subject.model, subject.detector, gated=precision == "int8")
    # A quick network passes close calls on, so none of its layers has to stay in float for them.
    title, scores = ("Quick layers", None) if name == QUICK else ("Layers", reference.probabilities)
    attempts = int8_attempts(network, subject.calibration, scores, title)
    for attempt in attempts if precision == "int8" else [network]:
        yield {name: convert(attempt, precision, targets)} | {
            part_name: convert(
                attempt.part(part.after, part.through), precision, targets, part.output
            )
            for part_name, part in reference.training.parts.items()
        }


def _note_slow_int8(variants: list[Variant]) -> None:
    latencies = {variant.name: variant.latency_ms for variant in variants}
    for variant in (each for each in variants if ".int8." in each.name and not each.faults):
        if variant.latency_ms >= latencies[variant.name.replace(".int8.", ".fp32.")]:
            variant.notes.append("no faster than fp32 here")
