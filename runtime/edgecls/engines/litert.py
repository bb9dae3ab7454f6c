"""LiteRT with XNNPACK, or its forerunner `tflite-runtime` on 32-bit Arm."""

from typing import Any

import numpy as np

from edgecls.arrays import Outputs, Pixels
from edgecls.engines import Port, Session

try:
    from ai_edge_litert.interpreter import Interpreter
except ModuleNotFoundError:
    from tflite_runtime.interpreter import Interpreter


def open_session(content: bytes, threads: int, foreign: bool = False) -> Session:
    interpreter = Interpreter(model_content=content, num_threads=threads)
    interpreter.allocate_tensors()
    (way_in, *_), ports = interpreter.get_input_details(), interpreter.get_output_details()
    entrance, ways_out = way_in["index"], [(port["name"], port["index"]) for port in ports]
    write, invoke, read = interpreter.set_tensor, interpreter.invoke, interpreter.get_tensor

    def run(pixels: Pixels) -> Outputs:
        write(entrance, pixels[None])
        invoke()
        outputs = {}
        for name, index in ways_out:  # a comprehension would cost a call
            outputs[name] = read(index)[0]
        return outputs

    shape = [*way_in["shape"]]

    def run_foreign(pixels: Pixels) -> Outputs:
        if shape != [1, *pixels.shape]:  # its sides are open
            shape[:] = 1, *pixels.shape
            interpreter.resize_tensor_input(entrance, shape, strict=True)
            interpreter.allocate_tensors()
        interpreter.reset_all_variables()  # an LSTM would go on from the last picture
        write(entrance, pixels[None])
        invoke()
        return {str(number): read(index) for number, (_, index) in enumerate(ways_out)}

    if foreign:
        return run_foreign
    if way_in["dtype"] == np.int8:
        return with_int8_ports(run, [port["quantization"] for port in ports])
    return run


def with_int8_ports(run: Session, levels: list[tuple[float, int]]) -> Session:
    """For a microcontroller's file. `levels` has each output's scale and zero point."""

    def converted(pixels: Pixels) -> Outputs:
        outputs = run((pixels ^ 128).view(np.int8)).items()
        return {
            name: (values.astype(np.float32) - zero_point) * np.float32(scale)
            for (name, values), (scale, zero_point) in zip(outputs, levels, strict=True)
        }

    return converted


def read_ports(content: bytes) -> tuple[list[Port], ...]:
    interpreter = Interpreter(model_content=content)
    return tuple(
        [Port(_shape(port), port["dtype"].__name__, *port["quantization"]) for port in ports]
        for ports in (interpreter.get_input_details(), interpreter.get_output_details())
    )


def _shape(port: dict[str, Any]) -> tuple[int | None, ...]:
    """`shape` would give 1 for a side that is left open."""
    return tuple(side if side >= 0 else None for side in port["shape_signature"].tolist())
