from dataclasses import replace
from pathlib import Path

import click

from edgecls.cli import options
from edgecls.display import numbers, printing
from edgecls.errors import UnknownNormalizationError


@click.command("inspect")
@options.model
@options.labels
@options.normalize
@options.as_json
def command(model: Path, labels: list[str] | None, normalize: str | None, as_json: bool) -> None:
    """Show MODEL's manifest, size and operations.

    \b
    Example:
      edgecls inspect model.int8.tflite
    """
    from edgecls.display.numbers import listed
    from edgecls.model import load
    from edgecls.modelfile.container import read_model_file
    from edgecls.modelfile.variants import choose_variant

    file = read_model_file(choose_variant(model)[0] if model.is_dir() else model)
    try:
        manifest = file.manifest or load(file.path, labels=labels, normalize=normalize).manifest
    except UnknownNormalizationError:
        manifest = load(file.path, labels=labels, normalize="none").manifest
        manifest = replace(manifest, normalization="unknown")
    spec = manifest.input
    if as_json:
        about = {"file": str(file.path), "format": file.format, "size_bytes": len(file.content)}
        printing.print_json(manifest.to_json() | about | {"format_version": file.version})
        return
    facts = {
        "file": f"{file.path} ({file.format}, {numbers.file_size(len(file.content))})",
        "task": manifest.task,
        "architecture": file.manifest
        and f"{manifest.architecture}, {manifest.parameters:,} parameters",
        "precision": manifest.precision,
        "input": f"{spec}, {spec.resize}",
        "rotate": spec.rotate,
        "crop": spec.crop and ",".join(f"{each:.4g}" for each in spec.crop),
        "normalization": manifest.normalization + (", in the graph" if file.manifest else ""),
        "labels": listed(manifest.labels, 30),
        "normal class": manifest.normal,
        "threshold": manifest.threshold,
        **{n.replace("_", " "): numbers.metric(n, value) for n, value in manifest.metrics.items()},
        "operations": ", ".join(f"{count} {name}" for name, count in manifest.operations.items()),
    }
    printing.print_facts({name: fact for name, fact in facts.items() if fact} | manifest.provenance)
    printing.print_next("predict", model, "photo.jpg")
