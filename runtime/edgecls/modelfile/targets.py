"""The kinds of file that export writes. Each is a row in `TARGETS`."""

from dataclasses import dataclass

PRECISIONS = ("int8", "fp32", "fp16")  # in order of preference, as are the targets


@dataclass(frozen=True)
class Target:
    """`writer` is a module of `edgecls_export.targets`, and `rewrites` are functions of its
    `tflite_rewrites`. They are named here, so that the device needs none of them.
    """

    file_name: str
    rewrites: tuple[str, ...]  # of the converter's TFLite graph, which every writer starts from
    writer: str
    engine: str
    # For a microcontroller: the C header that is written beside it. Such a file has only integers.
    header: str | None = None

    def file_for(self, precision: str) -> str:
        return self.file_name.format(precision=precision)


_FOR_A_CPU = ("take_uint8", "flatten_before_dense", "keep_softmax_in_float")

TARGETS = {
    "tflite": Target("model.{precision}.tflite", _FOR_A_CPU, writer="tflite", engine="litert"),
    "onnx": Target("model.{precision}.onnx", _FOR_A_CPU, writer="onnx", engine="onnxruntime"),
    "micro": Target("model.micro.tflite", ("use_int8_ports",), "micro", "litert", header="model.h"),
}
USUAL_TARGETS = tuple(name for name, target in TARGETS.items() if not target.header)
VARIANTS = {target.file_for(each): target for each in PRECISIONS for target in TARGETS.values()}
USUAL_VARIANTS = [name for name, target in VARIANTS.items() if not target.header]
