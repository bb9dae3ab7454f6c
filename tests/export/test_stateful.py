"""Another tool's TFLite file that remembers its last picture."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import edgecls
from edgecls.errors import ModelError
from edgecls_train.backend import tf

pytestmark = pytest.mark.slow


def write_recurrent(path):
    """One RNN operation, whose state is a variable tensor, as in a converted LSTM."""
    model, graph, code, step = (
        *(schema.ModelT(), schema.SubGraphT(), schema.OperatorCodeT(), schema.OperatorT()),
    )
    weights = [np.ones((2, 4)) * [[1], [-1]], np.eye(2), np.zeros(2)]
    model.version, model.buffers, graph.tensors = 3, [schema.BufferT()], []
    for number, shape in enumerate([(1, 4), *(each.shape for each in weights), (1, 2), (1, 2)]):
        graph.tensors.append(tensor := schema.TensorT())
        tensor.name, tensor.shape, tensor.isVariable = f"t{number}", list(shape), number == 4
        if 1 <= number <= 3:
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.float32(weights[number - 1]).ravel().view(np.uint8)
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.RNN
    step.inputs, step.outputs = [0, 1, 2, 3, 4], [5]
    step.builtinOptionsType, step.builtinOptions = (
        schema.BuiltinOptions.RNNOptions,
        schema.RNNOptionsT(),
    )
    graph.inputs, graph.outputs, graph.operators = [0], [5], [step]
    model.operatorCodes, model.subgraphs = [code], [graph]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def test_each_picture_starts_from_a_clean_state(tmp_path):
    model = edgecls.load(write_recurrent(tmp_path / "a.tflite"), normalize="rescale")
    scores = [model.predict(np.full((2, 2), 51, np.uint8)).score for _ in range(3)]
    assert scores == [pytest.approx(1 / (1 + np.exp(-1.6)))] * 3


def test_state_that_cannot_be_cleared_is_refused(tmp_path):
    module = tf.Module()
    module.total = tf.Variable([[0.0, 0.0]])
    run = tf.function(lambda x: module.total.assign_add(x[:, :2] - 0.3) * 1.0)
    traced = run.get_concrete_function(tf.TensorSpec((1, 4)))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], module)
    (tmp_path / "a.tflite").write_bytes(converter.convert())
    with pytest.raises(ModelError, match="remembers earlier"):
        edgecls.load(tmp_path / "a.tflite", normalize="rescale")
