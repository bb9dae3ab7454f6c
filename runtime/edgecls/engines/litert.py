"""LiteRT with XNNPACK, or its forerunner `tflite-runtime` on 32-bit Arm."""

from typing import Any

import numpy as np

from edgecls.arrays import Floats, Pixels
from edgecls.engines import Port, Session

try:
    from ai_edge_litert.interpreter import Interpreter
except ModuleNotFoundError:
    from tflite_runtime.interpreter import Interpreter

_BATCH = 64


def open_session(content: bytes, threads: int, may_have_state: bool = False) -> Session:
    interpreter = Interpreter(model_content=content, num_threads=threads)
    interpreter.allocate_tensors()
    entrance = interpreter.get_input_details()[0]["index"]
    way_out = interpreter.get_output_details()[0]["index"]
    write, invoke, read = interpreter.set_tensor, interpreter.invoke, interpreter.get_tensor

    def run(pixels: Pixels) -> Floats:
        write(entrance, pixels[None])
        invoke()
        return read(way_out)[0]

    def run_afresh(pixels: Pixels) -> Floats:
        interpreter.reset_all_variables()  # an LSTM would go on from the last picture
        return run(pixels)

    return run_afresh if may_have_state else run


def run_batches(content: bytes, threads: int, pictures: Pixels) -> Floats:
    """A dense layer then reads its weights once for many pictures. Not every file allows it."""
    interpreter = Interpreter(model_content=content, num_threads=threads)
    entrance = interpreter.get_input_details()[0]["index"]
    way_out = interpreter.get_output_details()[0]["index"]
    interpreter.resize_tensor_input(entrance, [_BATCH, *pictures.shape[1:]])
    interpreter.allocate_tensors()
    outputs = []
    for start in range(0, len(pictures), _BATCH):
        batch = pictures[start : start + _BATCH]
        full = batch if len(batch) == _BATCH else np.resize(batch, (_BATCH, *batch.shape[1:]))
        interpreter.set_tensor(entrance, full)
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(way_out)[: len(batch)])
    return np.concatenate(outputs)


def read_ports(content: bytes) -> tuple[list[Port], ...]:
    interpreter = Interpreter(model_content=content)
    return tuple(
        [Port(_shape(port), port["dtype"].__name__, *port["quantization"]) for port in ports]
        for ports in (interpreter.get_input_details(), interpreter.get_output_details())
    )


def _shape(port: dict[str, Any]) -> tuple[int | None, ...]:
    """`shape` would give 1 for a side that is left open."""
    return tuple(side if side >= 0 else None for side in port["shape_signature"].tolist())
