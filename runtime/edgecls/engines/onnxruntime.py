"""ONNX Runtime on the CPU."""

import os

from edgecls.engines import Session
from edgecls.machine import cpu_info
from edgecls.pictures import Pixels
from edgecls.results import Floats
from edgecls.silence import native_logs_silenced

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; it reports usage otherwise
with native_logs_silenced():
    import onnxruntime


def open_session(content: bytes, threads: int) -> Session:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if "vnni" not in cpu_info().get("flags", ""):
        # The fast x86 kernels saturate without VNNI, so answers would differ by machine.
        options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    entrance = session.get_inputs()[0].name
    ways_out = [session.get_outputs()[0].name]

    def run(pixels: Pixels) -> Floats:
        return session.run(ways_out, {entrance: pixels[None]})[0][0]

    return run
