import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgecls_export.targets import onnx_rewrites

RANDOM = np.random.default_rng(0)
SPATIAL = [0, 0, 1, 2, 0, 0, 0, 1]


def padded_convolution(widths=SPATIAL, value=0, mode="constant", also_read=False, **own):
    constants = {
        "widths": np.int64(widths),
        "value": np.float32(value),
        "kernel": np.float32(RANDOM.normal(size=(2, 3 + widths[1], 3, 3))),
    }
    nodes = [
        helper.make_node("Pad", ["x", "widths", "value"], ["padded"], mode=mode),
        helper.make_node("Conv", ["padded", "kernel"], ["y"], **own),
        helper.make_node("Relu", ["padded"], ["z"]),
    ]
    x, *outputs = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "xyz")
    graph = helper.make_graph(
        nodes if also_read else nodes[:2],
        "padded",
        [x],
        outputs if also_read else outputs[:1],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@pytest.mark.parametrize(
    ("options", "folded"),
    [
        ({}, True),
        ({"pads": [1, 0, 2, 1]}, True),
        ({"auto_pad": "SAME_UPPER"}, False),
        ({"value": 1}, False),
        ({"mode": "reflect"}, False),
        ({"widths": [0, 1, 1, 1, 0, 0, 1, 1]}, False),
        ({"also_read": True}, False),
    ],
)
def test_padding_is_folded_only_where_no_answer_changes(options, folded):
    model, x = padded_convolution(**options), np.float32(RANDOM.normal(size=(1, 3, 5, 6)))

    def outputs():
        return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})

    before = outputs()
    onnx_rewrites.tune(model.graph, "fp32")
    for was, now in zip(before, outputs(), strict=True):
        np.testing.assert_allclose(now, was, atol=1e-5)
    assert ("Pad" not in [node.op_type for node in model.graph.node]) == folded
