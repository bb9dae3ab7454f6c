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
    engine: str  # it verifies the file

    def file_for(self, precision: str) -> str:
        return self.file_name.format(precision=precision)


_FOR_A_CPU = ("take_uint8", "flatten_before_dense", "keep_softmax_in_float")

TARGETS = {
    "tflite": Target("model.{precision}.tflite", _FOR_A_CPU, writer="tflite", engine="litert"),
    "onnx": Target("model.{precision}.onnx", _FOR_A_CPU, writer="onnx", engine="onnxruntime"),
}
VARIANTS = {target.file_for(each): target for each in PRECISIONS for target in TARGETS.values()}
