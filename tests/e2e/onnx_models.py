"""Makes small ONNX models whose answers are known."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
numpy_helper = pytest.importorskip("onnx.numpy_helper")


class Graph:
    """Its input is named "x". A method named for an operator adds one and returns its output."""

    def __init__(self, shape, dtype="f4"):
        self.inputs = [self._port("x", dtype, shape)]
        self.nodes = []
        self.constants = []

    @staticmethod
    def type_of(dtype):
        return numpy_helper.from_array(np.zeros(1, dtype)).data_type

    def _port(self, name, dtype, shape=None):
        return onnx.helper.make_tensor_value_info(name, self.type_of(dtype), shape)

    def _name(self, operand):
        if isinstance(operand, str):
            return operand
        value = np.float32(operand) if isinstance(operand, float) else operand
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def __getattr__(self, operator):
        def add(*operands, **attributes):
            inputs, name = list(map(self._name, operands)), f"node{len(self.nodes)}"
            self.nodes.append(onnx.helper.make_node(operator, inputs, [name], **attributes))
            return name

        return add

    def add_input(self, name, shape, dtype="f4"):
        self.inputs.append(self._port(name, dtype, shape))

    def cast(self, value, dtype="f4"):
        return self.Cast(value, to=self.type_of(dtype))

    def save(self, path, dtype="f4", names=None, metadata=(), **outputs):
        for name, value in outputs.items():
            self.nodes.append(onnx.helper.make_node("Identity", [self.cast(value, dtype)], [name]))
        ports = [self._port(name, dtype) for name in outputs]
        graph = onnx.helper.make_graph(self.nodes, "test", self.inputs, ports, self.constants)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)])
        model.ir_version = 8
        said = dict(metadata) if names is None else {"names": names}
        onnx.helper.set_model_props(model, {key: str(value) for key, value in said.items()})
        onnx.save(model, str(path))
        return str(path)


def constant(path, shape=("B", 3, 100, 200), dtype="f4", names=None, **outputs):
    """Gives these values for every row of its input."""
    graph = Graph(shape, dtype)
    zeros = graph.Mul(graph.ReduceMax(graph.Flatten(graph.cast("x")), axes=[1]), 0.0)
    for name, values in outputs.items():
        values = np.array(values, "f4")
        outputs[name] = graph.Add(graph.Reshape(zeros, [-1] + [1] * values.ndim), values)
    return graph.save(path, names=names, **outputs)


def finder(path, shape=("B", 3, "H", "W"), white=255.0, names=None):
    """A `yolov8` detector of one class, which puts one box around all that is nearly white."""
    graph = Graph(shape)
    bright = graph.cast(graph.Greater(graph.ReduceMin("x", axes=[1], keepdims=0), 0.75 * white))
    centres, sizes = [], []
    for across in (1, 2):
        line = graph.ReduceMax(bright, axes=[across], keepdims=0)
        # Falling, so that the answer does not hang on how a device breaks ties.
        falling = graph.Mul(line, graph.Sub(1e4, graph.CumSum(line, 1)))
        first = graph.cast(graph.ArgMax(falling, axis=1))
        end = graph.Add(graph.cast(graph.ArgMax(line, axis=1, select_last_index=1)), 1.0)
        centres.append(graph.Mul(graph.Add(first, end), 0.5))
        sizes.append(graph.Sub(end, first))
    score = graph.Mul(graph.ReduceMax(line, axes=[1]), 0.9)
    row = graph.Concat(*centres, *sizes, score, axis=1)
    return graph.save(path, names=names, output0=graph.Unsqueeze(row, [2]))


def means(path, shape, axes, dtype="f4", output="f4"):
    """Gives the means of its input over `axes`."""
    graph = Graph(shape, dtype)
    return graph.save(path, output, means=graph.ReduceMean(graph.cast("x"), axes=axes, keepdims=0))


def echo(path, shape, dtype="f4"):
    graph = Graph(shape, dtype)
    return graph.save(path, out=graph.Flatten("x"))
