"""Writing one file, and judging it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from edgecls.engines import Session
from edgecls.errors import ModelError
from edgecls.latency.timing import median_ms
from edgecls.model import load
from edgecls.modelfile.container import seal
from edgecls.modelfile.manifest import Manifest
from edgecls.modelfile.targets import Target
from edgecls.system.files import write_file
from edgecls_export.targets import writer_of
from edgecls_export.verification import Reference, Variant

WHOLE = ""  # the name of a file's own network, among those that are attached to it
_TIMING_SECONDS = 0.1


def prove(
    networks: Mapping[str, bytes],
    target: Target,
    folder: Path,
    manifest: Manifest,
    reference: Reference,
    session: Session | None = None,
) -> Variant:
    """The file is written twice, the second time with its figures in its manifest.

    A `session` is judged in place of the runtime's engine.
    """
    writer, content = writer_of(target), networks[WHOLE]
    path = folder / target.file_for(manifest.precision)
    attached = {f"{n}.{writer.FORMAT}": each for n, each in networks.items() if n != WHOLE}
    manifest = replace(manifest, operations=writer.count_operations(content))
    write_file(path, seal(writer.with_manifest(content, manifest, attached)))
    try:
        model = load(path, engine=target.engine)
        metrics, task, faults = reference.judge(model.through(lambda own: session or own))
    except (ModelError, RuntimeError) as error:
        return Variant(path.name, path.stat().st_size, {}, [f"does not run ({error})"])
    manifest = replace(manifest, metrics=metrics | manifest.metrics, task=task)
    write_file(path, seal(writer.with_manifest(content, manifest, attached)))
    latency = median_ms(partial(model.infer, reference.pictures[0]), _TIMING_SECONDS)
    size, notes = path.stat().st_size, writer.notes(content)
    return Variant(path.name, size, metrics, faults, model.engine, latency, notes)
