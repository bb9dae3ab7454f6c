from pathlib import Path

import click

from edgecls.cli import options, output


@click.command("inspect")
@options.model
@options.as_json
def command(model: Path, as_json: bool) -> None:
    """Show MODEL's manifest, size and operations.

    \b
    Example:
      edgecls inspect model.int8.tflite
    """
    from edgecls.modelfile import read_model_file
    from edgecls.variants import choose_variant

    file = read_model_file(choose_variant(model)[0] if model.is_dir() else model)
    manifest = file.manifest
    if as_json:
        about = {"file": str(file.path), "format": file.format, "size_bytes": len(file.content)}
        output.print_json(manifest.to_json() | about)
        return
    facts = {
        "file": f"{file.path} ({file.format}, {output.file_size(len(file.content))})",
        "task": manifest.task,
        "architecture": f"{manifest.architecture}, {manifest.parameters:,} parameters",
        "precision": manifest.precision,
        "input": f"{manifest.input} uint8, {manifest.input.resize}",
        "normalization": f"{manifest.normalization}, in the graph",
        "labels": ", ".join(manifest.labels) or "none",
        **{n.replace("_", " "): output.metric(n, value) for n, value in manifest.metrics.items()},
        "operations": ", ".join(f"{count} {name}" for name, count in manifest.operations.items()),
        **manifest.provenance,
    }
    output.print_facts(facts)
