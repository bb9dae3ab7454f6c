"""`export`, step by step."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from edgecls.errors import EdgeclsError, ModelError, OptionError, look_up
from edgecls.files import write_file
from edgecls.latency.timing import median_ms
from edgecls.manifest import Manifest
from edgecls.model import load
from edgecls.modelfile import manifest_record, read_model_file, seal
from edgecls.variants import FORMATS, RANKING_FILE, VARIANT_NAMES, store_ranking, variant_name
from edgecls_export import onnx, tflite
from edgecls_export.fusing import fuse
from edgecls_export.network import Network
from edgecls_export.quantizing import int8_attempts
from edgecls_export.verification import Reference, Variant
from edgecls_train.console import say
from edgecls_train.run import Run, open_run
from edgecls_train.work import network_work

_WRITERS = {"tflite": tflite, "onnx": onnx}
_TIMING_SECONDS = 0.2


@dataclass(frozen=True)
class Export:
    folder: Path
    keras_metrics: dict[str, float]
    variants: list[Variant]


class ExportError(EdgeclsError):
    """Some variants failed verification, and were not kept. `export` has everyone's figures."""

    def __init__(self, export: Export) -> None:
        failures = [f"{v.name} {' and '.join(v.faults)}" for v in export.variants if v.faults]
        super().__init__(
            f"Not kept: {'; '.join(failures)}. Train for longer or on more pictures, or use --fp16."
        )
        self.export = export


def export(
    run: Run | str | os.PathLike[str] | None = None,
    *,
    int8: bool = False,
    fp16: bool = False,
    formats: Sequence[str] = FORMATS,
    out: str | os.PathLike[str] | None = None,
    max_drop: float = 1.0,
) -> Export:
    """Write and verify `run` (by default the newest) in fp32, and in int8 and fp16 if asked.

    `max_drop` is the accuracy, in points, that a variant may lose.
    """
    for file_format in formats:
        look_up(_WRITERS, file_format, "format")
    if not formats or not max_drop >= 0:
        raise OptionError("Export needs at least one format, and a --max-drop of 0 or more.")
    run = run if isinstance(run, Run) else open_run(run)
    folder = run.folder / "export" if out is None else Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    foreign = _other_runs_files(folder, run)
    say(f"Exporting {run.folder}")

    model, training = run.load_model(), run.load_examples("training")
    reference = Reference(model, run.labels, training, run.load_examples("validation"), max_drop)
    network = fuse(model)
    work = asdict(network_work(model, run.input.height, run.input.width))
    variants = []
    with tempfile.TemporaryDirectory(prefix="edgecls-") as temporary:
        staging = Path(temporary)
        for precision in ["fp32"] + ["fp16"] * fp16 + ["int8"] * int8:
            say(f"Converting and verifying {precision}")
            manifest = _manifest(run, precision, work)
            scores = reference.outputs[: len(reference.validation)] if run.labels else None
            for attempt in (
                int8_attempts(network, training, scores) if precision == "int8" else [network]
            ):
                written = list(_write(attempt, formats, staging, manifest, reference))
                if not any(variant.faults for variant in written):
                    break
            variants += written
        _note_slow_int8(variants)
        _publish(variants, staging, folder, foreign)
    result = Export(folder, reference.metrics, variants)
    if any(variant.faults for variant in variants):
        raise ExportError(result)
    return result


def _manifest(run: Run, precision: str, work: dict[str, float]) -> Manifest:
    return Manifest(
        task=run.task,
        architecture=run.architecture,
        parameters=run.parameters,
        labels=run.labels,
        input=run.input,
        normalization=run.normalization,
        precision=precision,
        operations={},
        work=work,
        metrics={f"keras_{name}": value for name, value in run.metrics.items()},
        provenance=run.provenance,
    )


def _write(
    network: Network, formats: Sequence[str], folder: Path, manifest: Manifest, reference: Reference
) -> Iterator[Variant]:
    content = tflite.convert(network, manifest.precision)
    for file_format in dict.fromkeys(formats):
        path = folder / variant_name(manifest.precision, file_format)
        converted = onnx.convert(content, manifest.precision) if file_format == "onnx" else content
        yield _prove(converted, path, manifest, reference)


def _prove(content: bytes, path: Path, manifest: Manifest, reference: Reference) -> Variant:
    """Write the file, judge it, and write it again with the figures in its manifest."""
    writer = _WRITERS[path.suffix[1:]]
    manifest = replace(manifest, operations=writer.count_operations(content))
    path.write_bytes(seal(writer.with_record(content, manifest_record(manifest))))
    try:
        metrics, faults = reference.judge(load(path))
    except (ModelError, RuntimeError) as error:
        return Variant(path.name, path.stat().st_size, {}, [f"does not run ({error})"])
    manifest = replace(manifest, metrics=metrics | manifest.metrics)
    path.write_bytes(seal(writer.with_record(content, manifest_record(manifest))))

    model, picture = load(path), reference.validation[:1].pixels()[0]
    latency = median_ms(partial(model.infer, picture), _TIMING_SECONDS)
    variant = Variant(path.name, path.stat().st_size, metrics, faults, model.engine, latency)
    if writer is tflite and not tflite.xnnpack_takes_all(content):
        variant.notes.append("partly outside XNNPACK")
    return variant


def _note_slow_int8(variants: list[Variant]) -> None:
    latencies = {variant.name: variant.latency_ms for variant in variants}
    for variant in (each for each in variants if ".int8." in each.name and not each.faults):
        if variant.latency_ms >= latencies[variant.name.replace(".int8.", ".fp32.")]:
            variant.notes.append("no faster than fp32 here")


def _other_runs_files(folder: Path, run: Run) -> list[Path]:
    present = [path for name in VARIANT_NAMES if (path := folder / name).exists()]
    try:
        return [p for p in present if read_model_file(p).manifest.provenance != run.provenance]
    except ModelError as error:
        raise ModelError(f"{error} Export will not replace it: move it, or set --out.") from error


def _publish(variants: list[Variant], staging: Path, folder: Path, foreign: list[Path]) -> None:
    """Move what passed into the export folder, which never mixes the files of two runs."""
    passed = {variant.name: variant for variant in variants if not variant.faults}
    failed = [folder / variant.name for variant in variants if variant.faults]
    if foreign and failed:
        for variant in passed.values():
            variant.faults.append("would replace another run's files")
        return
    for path in [*failed, *foreign]:
        if path.name not in passed and path.exists():
            say(f"Removing {path}, which this export outdates.")
            path.unlink()
    if foreign:
        (folder / RANKING_FILE).unlink(missing_ok=True)
    for name in passed:
        write_file(folder / name, (staging / name).read_bytes())
    store_ranking(folder, [(v.name, v.engine, 1, v.latency_ms) for v in passed.values()])
