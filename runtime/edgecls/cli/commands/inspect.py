from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import click

from edgecls.cli import options
from edgecls.display import numbers, printing
from edgecls.errors import UnknownNormalizationError


@click.command("inspect")
@options.model
@options.labels
@options.normalize
@options.size
@options.as_json
def command(model: Path, as_json: bool, **hints: Any) -> None:
    """Show a model's labels, input size, accuracy and operations.

    \b
    Example:
      edgecls inspect model.int8.tflite
    """
    from edgecls.display.numbers import listed
    from edgecls.model import load
    from edgecls.modelfile.manifest import is_supported
    from edgecls.modelfile.variants import read_chosen

    file = read_chosen(model)
    try:
        manifest = file.manifest or load(file.path, **hints).manifest
    except UnknownNormalizationError:
        hints["normalize"] = "none"
        manifest = replace(load(file.path, **hints).manifest, normalization="unknown")
    spec, own = manifest.input, asdict(manifest.task)
    if as_json:
        about = {"file": str(file.path), "format": file.format, "size_bytes": len(file.content)}
        printing.print_json(manifest.to_json() | own | about | {"format_version": file.version})
        return
    facts = {
        "file": f"{file.path} ({file.format}, {numbers.file_size(len(file.content))})",
        "task": manifest.task.name,
        "architecture": file.manifest
        and f"{manifest.architecture}, {manifest.parameters:,} parameters",
        "precision": manifest.precision,
        "input": f"{spec}, {spec.resize}",
        "rotate": spec.rotate,
        "crop": spec.crop and ",".join(f"{each:.4g}" for each in spec.crop),
        "normalization": manifest.normalization + (", in the graph" if file.manifest else ""),
        **{name.replace("_", " "): value for name, value in own.items()},
        "labels": listed(manifest.task.labels, 30),
        "attached": ", ".join(
            f"{name} ({each.architecture}, {each.input})" if each.architecture else name
            for name, each in manifest.networks.items()
        ),
        "expected accuracy": numbers.expected_accuracy(manifest.metrics),
        "expected false alarms": numbers.expected_false_alarms(manifest.metrics),
        **{
            name.replace("_", " "): numbers.metric(name, value)
            for name, value in manifest.metrics.items()
            if not name.startswith("expected") and is_supported(name, manifest.warnings)
        },
        "operations": ", ".join(f"{count} {name}" for name, count in manifest.operations.items()),
        **{f"warning ({each.kind})": each.message for each in manifest.warnings},
    }
    printing.print_facts({name: fact for name, fact in facts.items() if fact} | manifest.provenance)
    printing.print_next("predict", model, "photo.jpg")
