"""The model of `penstock-bench detect` under `torch.compile`, in NHWC and in CUDA graphs.

Usage: torch_detector.py MODEL.onnx

It is spared what Penstock also does: its batches are ready-made, and it finds no objects.
"""

import statistics
import sys
import time

import onnx
import torch
from onnx import numpy_helper
from torch.nn import functional

BATCH = 32
STREAMS = 3
REPEATS = 5

# Each takes a node's attributes and its inputs.
OPERATORS = {
    "Add": lambda _, a, b: a + b,
    "AveragePool": lambda how, x: functional.avg_pool2d(x, how["kernel_shape"], how["strides"]),
    "Concat": lambda how, *parts: torch.cat(parts, how["axis"]),
    "Conv": lambda how, x, w, b: functional.conv2d(x, w, b, how["strides"], how["pads"][:2]),
    "MaxPool": lambda how, x: functional.max_pool2d(x, how["kernel_shape"], 1, how["pads"][:2]),
    "Mul": lambda _, a, b: a * b,
    "Reshape": lambda _, x, dims: x.reshape(len(x), *dims[1:]),
    "Resize": lambda _, x, scales: functional.interpolate(x, scale_factor=scales[2:]),
    "Sigmoid": lambda _, x: torch.sigmoid(x),
    "Softmax": lambda how, x: torch.softmax(x, how["axis"]),
    "Split": lambda how, x, sizes: torch.split(x, sizes, how["axis"]),
    "Sub": lambda _, a, b: a - b,
    "Transpose": lambda how, x: x.permute(how["perm"]),
}


def constant_of(tensor):
    array = numpy_helper.to_array(tensor)
    if array.dtype != "float16":
        return array.tolist()
    weights = torch.tensor(array, device="cuda")
    return weights.to(memory_format=torch.channels_last) if array.ndim == 4 else weights


def function_of(graph):
    constants = {tensor.name: constant_of(tensor) for tensor in graph.initializer}
    nodes = [
        (
            OPERATORS[node.op_type],
            {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute},
            [name for name in node.input if name],
            list(node.output),
        )
        for node in graph.node
    ]
    first, last = graph.input[0].name, graph.output[0].name

    def forward(pictures):
        values = dict(constants)
        values[first] = pictures
        for operator, attributes, inputs, outputs in nodes:
            result = operator(attributes, *[values[name] for name in inputs])
            for name, value in zip(outputs, result if len(outputs) > 1 else [result], strict=True):
                values[name] = value
        return values[last]

    return forward


def capture(model):
    pictures = (torch.rand(BATCH, 3, 640, 640, device="cuda") / 2).half()
    pictures = pictures.to(memory_format=torch.channels_last)
    for _ in range(3):
        model(pictures)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        head = model(pictures)
    return torch.cuda.Stream(), graph, pictures, head


def items_per_s(lanes):
    rounds = 60 // len(lanes)
    torch.cuda.synchronize()
    start = time.perf_counter()
    for stream, graph, *_ in lanes * rounds:
        with torch.cuda.stream(stream):
            graph.replay()
    torch.cuda.synchronize()
    return rounds * len(lanes) * BATCH / (time.perf_counter() - start)


@torch.no_grad()
def main():
    model = torch.compile(function_of(onnx.load(sys.argv[1]).graph))
    lanes = [capture(model) for _ in range(STREAMS)]
    print(f"detect in PyTorch {torch.__version__}, compiled and in CUDA graphs, items/s")
    for count in (1, STREAMS):
        rate = statistics.median(items_per_s(lanes[:count]) for _ in range(REPEATS))
        print(f"  batches of {BATCH} on {count} streams {rate:>9.0f}")
    classes = int((lanes[-1][-1][0, 4:].amax(1) > 0.5).sum())
    if classes != 19:
        raise SystemExit(f"PyTorch's output is wrong: it finds {classes} of the 19 fixed objects")


if __name__ == "__main__":
    main()
