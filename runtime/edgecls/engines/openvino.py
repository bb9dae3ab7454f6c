"""OpenVINO on the CPU."""

import sys
from collections import Counter
from typing import Any

from edgecls.engines import Session
from edgecls.pictures import Pixels
from edgecls.results import Floats

# Importing OpenVINO reports the import to Intel, unless its telemetry package cannot be found.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino  # noqa: E402


def open_session(content: bytes, threads: int) -> Session:
    request = _compile(content, threads).create_infer_request()
    entrance, way_out = request.get_input_tensor().data[0], request.get_output_tensor()

    def run(pixels: Pixels) -> Floats:
        entrance[...] = pixels
        request.infer(share_outputs=True)
        return way_out.data[0].copy()

    return run


def profile(content: bytes, pixels: Pixels, runs: int) -> Counter[str]:
    request = _compile(content, threads=1, PERF_COUNT=True).create_infer_request()
    for _ in range(runs):
        request.infer([pixels[None]])
    times: Counter[str] = Counter()
    for node in request.profiling_info:
        times[f"{node.node_type} {node.node_name[-40:]}"] += node.real_time.microseconds
    return times


def _compile(content: bytes, threads: int, **more: Any) -> openvino.CompiledModel:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # it would pick bfloat16, and answer differently
        "ENABLE_CPU_PINNING": False,  # or every session would share the first core
    }
    core = openvino.Core()
    return core.compile_model(core.read_model(content), "CPU", settings | more)
