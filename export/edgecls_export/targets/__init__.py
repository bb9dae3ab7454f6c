"""The writers and the rewrites that the rows of `edgecls.modelfile.targets.TARGETS` name."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Protocol

from edgecls.modelfile.manifest import Manifest
from edgecls.modelfile.targets import TARGETS, USUAL_TARGETS, Target
from edgecls.tasks.classification import UNFAMILIARITY
from edgecls.tasks.task import SCORES
from edgecls_export.graph.network import Network
from edgecls_export.targets import tflite, tflite_rewrites


class Writer(Protocol):
    """What a writer's module has."""

    FORMAT: str

    def from_tflite(self, content: bytes, precision: str) -> bytes: ...

    def with_manifest(
        self, content: bytes, manifest: Manifest, attachments: Mapping[str, bytes]
    ) -> bytes: ...

    def count_operations(self, content: bytes) -> dict[str, int]: ...

    def notes(self, content: bytes) -> list[str]:
        """What a user should know of its speed."""


def writer_of(target: Target) -> Writer:
    return import_module(f"{__name__}.{target.writer}")


def convert(
    network: Network, precision: str, targets: Iterable[str] = USUAL_TARGETS, output: str = SCORES
) -> dict[str, bytes]:
    """By target, a model without its manifest. All hold the same numbers."""
    lowered, files = tflite.lower(network, precision), {}
    for name in targets:
        model = tflite.unpack(lowered)
        for rewrite in TARGETS[name].rewrites:
            getattr(tflite_rewrites, rewrite)(model, network)
        graph = model.subgraphs[0]
        for tensor, port in zip(graph.outputs, [output, UNFAMILIARITY], strict=False):
            graph.tensors[tensor].name = port.encode()
        files[name] = writer_of(TARGETS[name]).from_tflite(tflite.pack(model), precision)
    return files
