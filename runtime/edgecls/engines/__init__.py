"""The libraries that run a model file. Each is a module here and a row in `ENGINES`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from edgecls.arrays import Outputs
from edgecls.errors import EdgeclsError, ModelError, OptionError, look_up, missing_extra

Session: TypeAlias = Callable[[Any], Outputs]
"""Runs one input, and returns arrays of its own by their names. Not thread-safe.

Neither has a batch axis, except that the outputs of another tool's file are left as they are.
"""


# Why an engine refuses another tool's file, by what it says.
_CAUSES = {
    "edgetpu": ", which is compiled for a Coral Edge TPU. Use the file from before that step",
    "flex|select tensorflow op": ", which needs TensorFlow. Convert it with built-in ops only",
    "flatbuffer|protobuf|verif": ", which is cut short or damaged",
    "": ". A current converter may make a file that it can run. It says",
}


class ModelFile(Protocol):
    """What an engine needs of one."""

    @property
    def path(self) -> Path: ...
    @property
    def content(self) -> bytes: ...
    @property
    def format(self) -> str: ...
    @property
    def is_foreign(self) -> bool: ...


class Port(NamedTuple):
    """An input or an output. With a `scale`, integers stand for `(value − zero_point) × scale`."""

    shape: tuple[int | None, ...]
    dtype: str
    scale: float = 0.0
    zero_point: int = 0


@dataclass(frozen=True, eq=False)
class Engine:
    name: str
    formats: tuple[str, ...]
    libraries: tuple[str, ...]  # any one of them will do
    extra: str | None

    @property
    def installed(self) -> bool:
        return any(map(find_spec, self.libraries))

    def open(self, file: ModelFile, threads: int) -> Session:
        return self._call("open_session", file, threads, file.is_foreign)

    def properties(self, file: ModelFile) -> dict[str, str]:
        """An ONNX file's own keys and values."""
        return self._call("read_properties", file)

    def ports(self, file: ModelFile) -> tuple[list[Port], list[Port]]:
        """The file's inputs and outputs."""
        return self._call("read_ports", file)

    def _call(self, name: str, file: ModelFile, *arguments: object) -> Any:
        function = getattr(import_module(f"edgecls.engines.{self.name}"), name)
        try:
            return function(file.content, *arguments)
        except Exception as error:  # onnxruntime's errors have no narrower base
            reason = " ".join(str(error).split())
            found = (why for sign, why in _CAUSES.items() if re.search(sign, reason, re.IGNORECASE))
            cause = next(found) if file.is_foreign else ""
            raise ModelError(f"{self.name} cannot run {file.path}{cause}: {reason}") from error


ENGINES = {
    engine.name: engine
    for engine in (
        Engine("litert", ("tflite",), ("ai_edge_litert", "tflite_runtime"), extra=None),
        Engine("onnxruntime", ("onnx",), ("onnxruntime",), extra="onnx"),
    )
}


def choose_engine(file: ModelFile, name: str | None) -> Engine:
    """The named engine, or the first installed one that reads this file."""
    suited = [engine for engine in ENGINES.values() if file.format in engine.formats]
    if name is not None:
        named = look_up(ENGINES, name, "engine")
        if named not in suited:
            raise OptionError(f"{name} does not run {file.format} files. Use {suited[0].name}.")
        suited = [named]
    for engine in suited:
        if engine.installed:
            return engine
    if suited[0].extra:
        raise missing_extra(suited[0].extra, f"Running {file.path.name} with {suited[0].name}")
    raise EdgeclsError(
        "No TFLite engine is installed. Install ai-edge-litert or, where it has no wheel, "
        "use the .onnx file with onnxruntime."
    )
