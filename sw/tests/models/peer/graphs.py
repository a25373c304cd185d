"""graphs.py COUNT OUT: writes random ONNX graphs over every supported attribute, with ONNX Runtime's answers."""

import contextlib
import math
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from conformance import write
from onnx import TensorProto, helper, numpy_helper
from onnx_runtime import run
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

FRAMES = 16


class Graph:
    """Grows by one layer at a time. Each layer method takes a tensor and its shape without the batch."""

    def __init__(self, seed: int) -> None:
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.random.choice([7, 9, 10, 11, 13, 17, 18, 19, 21, 23])
        self.batch = self.pick("n", "n", FRAMES)
        self.input = [self.random.randint(1, 4), *(self.random.randint(1, 9) for _ in range(self.pick(0, 1, 2, 2, 2)))]
        self.x = self.numbers.uniform(-1, 1, [FRAMES, *self.input]).astype(np.float32)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def pick(self, *options: Any) -> Any:
        return self.random.choice(options)

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def normal(self, *shape: int) -> str:
        return self.constant(self.numbers.normal(0, 1 / math.sqrt(math.prod(shape[1:])), shape))

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"t{len(self.nodes)}"], **attributes))
        return f"t{len(self.nodes) - 1}"

    def with_axes(self, operator: str, x: str, axes: Sequence[int], input_since: int, **attributes: Any) -> str:
        if self.opset < input_since:
            return self.node(operator, x, axes=axes, **attributes)
        return self.node(operator, x, self.constant(axes, np.int64), **attributes)

    def window(self, rank: int, dilated: bool) -> dict[str, Any]:
        kernel = [self.random.randint(1, 4) for _ in range(rank)]
        window: dict[str, Any] = {"kernel_shape": kernel}
        if self.pick(True, False, False):
            # ONNX Runtime pads by a negative amount if the stride is over the kernel.
            window["strides"] = [self.random.randint(1, size) for size in kernel]
            return window | {"auto_pad": self.pick("VALID", "SAME_UPPER", "SAME_LOWER")}
        window |= {"strides": [self.pick(1, 1, 2, 3) for _ in kernel], "pads": [*map(self.random.randrange, kernel * 2)]}
        return window | ({"dilations": [self.pick(1, 1, 2) for _ in kernel]} if dilated else {})

    def conv(self, x: str, shape: list[int]) -> str:
        window = self.window(len(shape) - 1, dilated=True)
        groups = self.pick(*(groups for groups in range(1, shape[0] + 1) if shape[0] % groups == 0))
        filters = groups * self.random.randint(1, 3)
        weights = self.normal(filters, shape[0] // groups, *window["kernel_shape"])
        return self.node("Conv", x, weights, *self.pick([], [self.normal(filters)]), group=groups, **window)

    def pool(self, x: str, shape: list[int]) -> str:
        operator, dilated_since = self.pick(("MaxPool", 10), ("AveragePool", 19))
        window = self.window(len(shape) - 1, dilated=self.opset >= dilated_since)
        if self.opset >= 10 and "pads" in window:
            window["ceil_mode"] = self.pick(0, 1)
        if operator == "AveragePool":
            window["count_include_pad"] = self.pick(0, 1)
        for axis, size in enumerate(window["kernel_shape"]):
            if (size - 1) * window.get("dilations", [1, 1])[axis] >= shape[axis + 1]:
                return x
        return self.node(operator, x, **window)

    def reduce(self, x: str, shape: list[int]) -> str:
        if self.pick(True, False):
            return self.node(self.pick("GlobalAveragePool", "GlobalMaxPool"), x)
        axes = self.random.sample(range(1, len(shape) + 1), self.random.randint(1, len(shape) - 1))
        return self.with_axes(self.pick("ReduceMean", "ReduceMax"), x, axes, 18, keepdims=self.pick(0, 1))

    def pad(self, x: str, shape: list[int]) -> str:
        axes = self.random.sample(range(1, len(shape) + 1), min(2, len(shape)))
        pads = [self.random.randint(0, 2) * (axis in axes) for axis in [*range(len(shape) + 1)] * 2]
        value = self.pick(0.0, 0.0, -0.7)
        if self.opset < 11:
            return self.node("Pad", x, pads=pads, value=value)
        return self.node("Pad", x, self.constant(pads, np.int64), self.constant(value))

    def resize(self, x: str, shape: list[int]) -> str:
        factors = [1, 1, *(self.random.randint(1, 3) for _ in shape[1:])]
        if self.opset < 11:
            scales = {"scales": [float(factor) for factor in factors]} if self.opset < 9 else {}
            return self.node("Upsample" if self.opset < 10 else "Resize", x, *([] if scales else [self.constant(factors)]), **scales)
        asymmetric = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.node("Resize", x, self.constant([]), self.constant(factors), **self.pick({}, asymmetric))

    def flatten(self, x: str, shape: list[int]) -> str:
        if self.pick(True, False):
            return self.node("Flatten", x)
        batch = self.node("Gather", self.node("Shape", x), self.constant(0, np.int64))
        rest = self.constant(self.pick([-1], [shape[-1], -1]), np.int64)
        return self.node("Reshape", x, self.node("Concat", self.with_axes("Unsqueeze", batch, [0], 13), rest, axis=0))

    def dense(self, x: str, shape: list[int]) -> str:
        units, length, transposed = self.random.randint(1, 6), math.prod(shape), self.pick(0, 1)
        weights = self.normal(units, length)
        if self.pick(True, False, False):
            return self.node("MatMul", x, self.node("Transpose", self.normal(units, shape[-1])))
        weights = weights if transposed else self.node("Transpose", weights)
        bias = self.normal(*self.pick([units], [1, units], [1]))
        gains = {"alpha": self.pick(1.0, -0.5), "beta": self.pick(1.0, 0.3)}
        return self.node("Gemm", self.node("Flatten", x), weights, bias, transB=transposed, **gains)

    def transpose(self, x: str, shape: list[int]) -> str:
        return self.node("Transpose", x, perm=[0, *self.random.sample(range(1, len(shape) + 1), len(shape))])

    def affine(self, x: str, shape: list[int]) -> str:
        if self.pick(True, False):
            variance = self.constant(self.numbers.uniform(0.5, 2, shape[0]))
            statistics = [self.normal(shape[0]) for _ in range(3)]
            return self.node("BatchNormalization", x, *statistics, variance, epsilon=self.pick(1e-5, 0.1))
        dims = [self.pick(1, size) for size in shape][self.random.randint(0, len(shape)) :]
        operand = self.constant(self.numbers.uniform(0.5, 2, dims) * self.numbers.choice([-1, 1], dims))
        operator = self.pick("Add", "Sub", "Mul", "Div")
        return self.node(operator, *(self.pick([x, operand], [operand, x]) if operator != "Div" else [x, operand]))

    def activation(self, x: str, _: list[int]) -> str:
        operator = self.pick("Relu", "Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "HardSigmoid", "Neg", "Dropout")
        if operator == "Clip" and self.opset < 11:
            return self.node("Clip", x, min=-0.3, max=0.6)
        if operator == "Clip":
            return self.node("Clip", x, self.pick("", self.constant(-0.3)), self.constant(0.6))
        return self.node(operator, x, **({"alpha": self.random.uniform(0, 0.5)} if operator == "LeakyRelu" else {}))

    def quantise(self, x: str, _: list[int]) -> str:
        if self.opset < 10 or any(node.op_type == "QuantizeLinear" for node in self.nodes):
            return x
        grid = self.constant(self.random.uniform(0.01, 0.03)), self.constant(*self.pick((-9, np.int8), (100, np.uint8)))
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *grid), *grid)

    def branch(self, x: str, shape: list[int]) -> str:
        a, b = (self.pick(self.activation, self.affine)(x, shape) for _ in range(2))
        if self.pick(True, False):
            return self.node("Concat", a, b, axis=self.pick(1, 1, len(shape)))
        return self.node(*self.pick(("Add", a, b), ("Sub", a, x), ("Sum", a, b, x)))

    def model(self, output: str) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [self.batch, *self.input])
        y = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "random", [x], [y], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def grow(self, stem: Path) -> None:
        output, y = self.node("Identity", "x"), self.x
        for _ in range(self.random.randint(1, 7)):
            layers = [self.flatten, self.dense, self.affine, self.activation, self.quantise, self.branch, self.pad]
            layers += [self.conv, self.pool] * 4 + [self.reduce, self.transpose, self.resize] if y.ndim > 2 else []
            # A window that does not fit is dropped.
            before = len(self.nodes)
            with contextlib.suppress(Fail, InvalidArgument, RuntimeException):
                longer = self.pick(*layers)(output, list(y.shape[1:]))
                if (answer := run(self.model(longer), self.x)).size:
                    output, y, before = longer, answer, len(self.nodes)
            del self.nodes[before:]
        write(stem, self.model(output), self.x, y)


if __name__ == "__main__":
    for number in range(int(sys.argv[1])):
        Graph(number).grow(Path(sys.argv[2]) / f"graph{number}")
