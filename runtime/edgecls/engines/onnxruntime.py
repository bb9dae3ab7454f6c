"""ONNX Runtime on the CPU."""

import json
import os
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from edgecls.arrays import Outputs, Pixels
from edgecls.engines import Port, Session
from edgecls.system.machine import cpu_info

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; it reports usage otherwise
import onnxruntime


def open_session(content: bytes, threads: int, foreign: bool = False) -> Session:
    session = _session(content, _options(threads))
    entrance = session.get_inputs()[0].name
    names = [port.name for port in session.get_outputs()]
    if foreign:
        return lambda x: dict(zip(names, session.run(names, {entrance: x[None]}), strict=True))

    def run(pixels: Pixels) -> Outputs:
        outputs = {}
        for number, value in enumerate(session.run(names, {entrance: pixels[None]})):
            outputs[names[number]] = value[0]
        return outputs

    return run


def read_ports(content: bytes) -> tuple[list[Port], ...]:
    session = _session(content, _options(1))
    return tuple(
        [
            Port(
                tuple(side if isinstance(side, int) else None for side in port.shape),
                port.type.replace("(float)", "(float32)").removeprefix("tensor(").rstrip(")"),
            )
            for port in ports
        ]
        for ports in (session.get_inputs(), session.get_outputs())
    )


def read_properties(content: bytes) -> dict[str, str]:
    return dict(_session(content, _options(1)).get_modelmeta().custom_metadata_map)


def profile(content: bytes, runs: int) -> Counter[str]:
    (entrance,), _ = read_ports(content)
    frame = np.ones([side or 1 for side in entrance.shape], entrance.dtype)
    options = _options(threads=1)
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, str(Path(folder, "profile"))
        session = _session(content, options)
        for _ in range(runs):
            session.run(None, {session.get_inputs()[0].name: frame})
        events = json.loads(Path(session.end_profiling()).read_bytes())
    times: Counter[str] = Counter()
    for event in events:
        if event["name"].endswith("_kernel_time"):
            about = event["args"]
            (shape,) = about["output_type_shape"][0].values()
            times[f"{about['op_name']} to {'×'.join(map(str, shape[1:]))}"] += event["dur"]
    return times


def _session(content: bytes, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    # Version 1.21 quantizes the weights of any float layer that follows a dequantize.
    return onnxruntime.InferenceSession(
        content, options, ["CPUExecutionProvider"], disabled_optimizers=["WeightBiasQuantization"]
    )


def _options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if "vnni" not in cpu_info().get("flags", ""):
        # The fast x86 kernels saturate without VNNI, so answers would differ by machine.
        options.add_session_config_entry("session.x64quantprecision", "1")
    return options
