"""LiteRT with XNNPACK, or its forerunner `tflite-runtime` on 32-bit Arm."""

from typing import Any

from edgecls.engines import Port, Session
from edgecls.pictures import Pixels
from edgecls.results import Floats

try:
    from ai_edge_litert.interpreter import Interpreter
except ModuleNotFoundError:
    from tflite_runtime.interpreter import Interpreter


def open_session(content: bytes, threads: int) -> Session:
    interpreter = Interpreter(model_content=content, num_threads=threads)
    interpreter.allocate_tensors()
    entrance = interpreter.get_input_details()[0]["index"]
    way_out = interpreter.get_output_details()[0]["index"]

    def run(pixels: Pixels) -> Floats:
        interpreter.set_tensor(entrance, pixels[None])
        interpreter.invoke()
        return interpreter.get_tensor(way_out)[0]

    return run


def read_ports(content: bytes) -> tuple[list[Port], ...]:
    interpreter = Interpreter(model_content=content)
    return tuple(
        [Port(_shape(port), port["dtype"].__name__, *port["quantization"]) for port in ports]
        for ports in (interpreter.get_input_details(), interpreter.get_output_details())
    )


def _shape(port: dict[str, Any]) -> tuple[int | None, ...]:
    """`shape` would give 1 for a side that is left open."""
    return tuple(side if side >= 0 else None for side in port["shape_signature"].tolist())
