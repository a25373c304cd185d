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
LARGEST = FRAMES * 4096


class Graph:
    """Grows by one layer at a time. Each layer method takes a tensor and its shape without the batch."""

    def __init__(self, seed: int) -> None:
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.random.choice([7, 9, 10, 11, 13, 17, 18, 19, 21, 23])
        self.batch = self.pick("n", "n", FRAMES)
        self.input = [self.random.randint(1, 4), *(self.random.randint(1, 9) for _ in range(self.pick(0, 1, 2, 2, 2)))]
        self.x = self.numbers.uniform(-1, 1, [FRAMES, *self.input]).astype(np.float32)
        # The largest magnitude in the newest tensor.
        self.reach = 1.0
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

    def more_outputs(self, count: int) -> list[str]:
        """Gives the last node further outputs."""
        outputs = self.nodes[-1].output
        outputs.extend([f"{outputs[0]}_{at}" for at in range(count)])
        return list(outputs[1:])

    def batch_of(self, x: str) -> str:
        return self.node("Gather", self.node("Shape", x), self.constant(0, np.int64))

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
        operator, input_since = self.pick(("ReduceMean", 18), ("ReduceMax", 18), ("ReduceMin", 18), ("ReduceSum", 13))
        return self.with_axes(operator, x, axes, input_since, keepdims=self.pick(0, 1))

    def pad(self, x: str, shape: list[int]) -> str:
        axes = self.random.sample(range(1, len(shape) + 1), min(2, len(shape)))
        mode, value = self.pick("constant", "constant", "edge", "reflect", *["wrap"] * (self.opset >= 19)), self.pick(0.0, 0.0, -0.7)
        least = [-1 if mode == "constant" and size > 2 else 0 for size in [1, *shape]]
        most = [min(2, size - 1) if mode in ("reflect", "wrap") else 2 for size in [1, *shape]]
        pads = [self.random.randint(least[axis], most[axis]) * (axis in axes) for axis in [*range(len(shape) + 1)] * 2]
        if self.opset < 11:
            return self.node("Pad", x, pads=pads, value=value, mode=mode)
        return self.node("Pad", x, self.constant(pads, np.int64), self.constant(value), mode=mode)

    def resize(self, x: str, shape: list[int]) -> str:
        factors, mode = [1, 1, *(self.random.randint(1, 3) for _ in shape[1:])], self.pick("nearest", "linear")
        if self.opset < 11:
            scales = {"scales": [float(factor) for factor in factors]} if self.opset < 9 else {}
            return self.node(
                "Upsample" if self.opset < 10 else "Resize", x, *([] if scales else [self.constant(factors)]), mode=mode, **scales
            )
        coordinates = [
            "half_pixel",
            "asymmetric",
            "align_corners",
            "pytorch_half_pixel",
            *["half_pixel_symmetric"] * (self.opset >= 19),
        ]
        rounding = self.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        modes = {"mode": mode, "coordinate_transformation_mode": self.pick(*coordinates), "nearest_mode": rounding}
        if self.pick(True, False):
            return self.node("Resize", x, self.constant([]), self.constant(factors), **modes)
        lengths = self.constant([shape[0], *(self.random.randint(1, 12) for _ in shape[1:])], np.int64)
        sizes = self.node("Concat", self.with_axes("Unsqueeze", self.batch_of(x), [0], 13), lengths, axis=0)
        return self.node("Resize", x, *([self.constant([]), self.constant([])] if self.opset < 13 else ["", ""]), sizes, **modes)

    def conv_transpose(self, x: str, shape: list[int]) -> str:
        window = self.window(len(shape) - 1, dilated=True)
        if "pads" in window:
            window["output_padding"] = [*map(self.random.randrange, window["strides"])]
        groups = self.pick(*(groups for groups in range(1, shape[0] + 1) if shape[0] % groups == 0))
        each = self.random.randint(1, 3)
        weights = self.normal(shape[0], each, *window["kernel_shape"])
        return self.node("ConvTranspose", x, weights, *self.pick([], [self.normal(groups * each)]), group=groups, **window)

    def blocks(self, x: str, shape: list[int]) -> str:
        side = self.pick(2, 2, 3)
        if len(shape) != 3 or self.pick(True, False, False):
            return self.node("SpaceToDepth", x, blocksize=side)
        deep = self.node("Conv", x, self.normal(side * side * self.random.randint(1, 2), shape[0], 1, 1))
        return self.node("DepthToSpace", deep, blocksize=side, **({"mode": self.pick("DCR", "CRD")} if self.opset >= 11 else {}))

    def take(self, x: str, shape: list[int]) -> str:
        axis = self.random.randint(1, len(shape))
        size, operator = shape[axis - 1], self.pick("Gather", "Slice", "Split", "Tile", "shuffle")
        start, end = sorted(self.random.sample(range(size + 1), 2))
        if operator == "Gather":
            return self.node(
                "Gather", x, self.constant(self.numbers.integers(-size, size, self.pick([1], [3], [6])), np.int64), axis=axis
            )
        if operator == "Tile":
            return self.node("Tile", x, self.constant([1 + (at == axis) for at in range(len(shape) + 1)], np.int64))
        if operator == "shuffle":
            halves = self.node("Reshape", x, self.constant([0, 2, -1, *shape[1:]], np.int64))
            swapped = self.node("Transpose", halves, perm=[0, 2, 1, *range(3, len(shape) + 2)])
            return self.node("Reshape", swapped, self.constant([0, *shape], np.int64))
        if operator == "Split" and start > 0:
            lengths = [start, size - start]
            first = (
                self.node("Split", x, axis=axis, split=lengths)
                if self.opset < 13
                else self.node("Split", x, self.constant(lengths, np.int64), axis=axis)
            )
            return self.pick(first, *self.more_outputs(1), self.node("Concat", f"{first}_0", first, axis=axis))
        if self.opset < 10:
            return self.node("Slice", x, starts=[start], ends=[end], axes=[axis])
        bounds = self.pick((start, end, 1), (start, end, 2), (end - 1, start - 1 - size, -1))
        return self.node("Slice", x, *(self.constant([number], np.int64) for number in (bounds[0], bounds[1], axis, bounds[2])))

    def softmax(self, x: str, shape: list[int]) -> str:
        return self.node(self.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=self.random.randint(1, len(shape)))

    def arg_max(self, x: str, shape: list[int]) -> str:
        last = {"select_last_index": self.pick(0, 1)} if self.opset >= 12 else {}
        axis, keeps = self.random.randint(1, len(shape)), self.pick(len(shape) == 1, 1)
        return self.node("Cast", self.node(self.pick("ArgMax", "ArgMin"), x, axis=axis, keepdims=int(keeps), **last), to=TensorProto.FLOAT)

    def recurrent(self, x: str, shape: list[int]) -> str:
        """ONNX Runtime wants the steps first, and Systole then wants a free batch."""
        if self.batch != "n":
            return x
        (operator, gates, states), units = self.pick(("LSTM", 4, 2), ("GRU", 3, 1)), self.random.randint(1, 5)
        direction, count = self.pick(("forward", 1), ("forward", 1), ("reverse", 1), ("bidirectional", 2))
        steps = self.node("Transpose", self.node("Reshape", x, self.constant([0, -1, shape[-1]], np.int64)), perm=[1, 0, 2])
        weights = [
            self.constant(self.numbers.normal(0, length**-0.5, [count, gates * units, length])) for length in (shape[-1], units)
        ]

        def state() -> str:
            values = self.node(
                "MatMul", self.node("Flatten", x), self.node("Transpose", self.normal(count * units, math.prod(shape)))
            )
            return self.node(
                "Transpose", self.node("Reshape", values, self.constant([0, count, units], np.int64)), perm=[1, 0, 2]
            )

        first = [state() if self.pick(True, False) else "" for _ in range(states)]
        reset = {"linear_before_reset": self.pick(0, 1)} if operator == "GRU" else {}
        bias = self.pick("", self.normal(count, 2 * gates * units))
        every = self.node(operator, steps, *weights, bias, "", *first, direction=direction, hidden_size=units, **reset)
        last = [self.node("Flatten", self.node("Transpose", y, perm=[1, 0, 2])) for y in self.more_outputs(states)]
        every = self.node("Reshape", self.node("Transpose", every, perm=[2, 0, 1, 3]), self.constant([0, 0, -1], np.int64))
        return self.pick(every, *last, self.node("Concat", *last, axis=1))

    def flatten(self, x: str, shape: list[int]) -> str:
        if self.pick(True, False):
            return self.node("Flatten", x)
        rest = self.constant(self.pick([-1], [shape[-1], -1]), np.int64)
        return self.node("Reshape", x, self.node("Concat", self.with_axes("Unsqueeze", self.batch_of(x), [0], 13), rest, axis=0))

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

    def curve(self, x: str, shape: list[int]) -> str:
        since = {
            "Abs": 7,
            "Cos": 7,
            "Elu": 7,
            "Selu": 7,
            "Sin": 7,
            "Softplus": 7,
            "Softsign": 7,
            "Erf": 9,
            "Celu": 12,
            "HardSwish": 14,
            "Mish": 18,
            "Gelu": 20,
        }
        operator = self.pick(
            *(name for name, opset in since.items() if opset <= self.opset),
            "PRelu",
            "PRelu",
            "Pow",
            "Exp",
            "Log",
            "Sqrt",
            "Reciprocal",
        )
        if operator == "PRelu":
            return self.node("PRelu", x, self.normal(shape[0], *[1] * (len(shape) - 1)))
        if operator == "Pow":
            return self.node("Pow", self.node("Tanh", x), self.constant(self.pick(2, 3)))
        if operator in ("Exp", "Log", "Sqrt", "Reciprocal"):
            return self.node(operator, self.node("Add", self.node("Tanh", x), self.constant(1.5)))
        alpha = {"alpha": self.random.uniform(0.5, 2)}
        attributes = {
            "Elu": alpha,
            "Celu": alpha,
            "Selu": alpha | {"gamma": 0.7},
            "Gelu": {"approximate": self.pick("none", "tanh")},
        }
        return self.node(operator, x, **attributes.get(operator, {}))

    def broadcast(self, x: str, shape: list[int]) -> str:
        axes = self.random.sample(range(1, len(shape) + 1), self.random.randint(1, len(shape)))
        gates = self.node("Sigmoid", self.with_axes("ReduceMean", x, axes, 18))
        return self.node(*self.pick(("Mul", x, gates), ("Mul", gates, x), ("Add", gates, x), ("Sub", x, gates)))

    def quantise(self, x: str, _: list[int]) -> str:
        if self.opset < 10 or any(node.op_type == "QuantizeLinear" for node in self.nodes):
            return x
        grid = (
            self.constant(self.random.uniform(0.01, 0.03) * self.reach),
            self.constant(*self.pick((-9, np.int8), (100, np.uint8))),
        )
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *grid), *grid)

    def branch(self, x: str, shape: list[int]) -> str:
        a, b = (self.pick(self.activation, self.affine, self.curve)(x, shape) for _ in range(2))
        if self.pick(True, False):
            return self.node("Concat", a, b, axis=self.pick(1, self.random.randint(1, len(shape))))
        return self.node(
            *self.pick(("Add", a, b), ("Sub", a, x), ("Sum", a, b, x), ("Mul", a, b), ("Mul", x, a), ("Max", a, b), ("Min", a, x))
        )

    def model(self, output: str) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [self.batch, *self.input])
        y = helper.make_tensor_value_info(output, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "random", [x], [y], self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)

    def grow(self, stem: Path) -> None:
        output, y = self.node("Identity", "x"), self.x
        for _ in range(self.random.randint(1, 7)):
            layers = [self.flatten, self.dense, self.affine, self.activation, self.quantise, self.branch, self.pad]
            layers += [self.curve, self.curve, self.take, self.take, self.broadcast, self.softmax, self.recurrent]
            spatial = [self.reduce, self.transpose, self.resize, self.resize, self.conv_transpose, self.blocks]
            layers += [self.conv, self.pool] * 4 + spatial if y.ndim > 2 else []
            # A window that does not fit is dropped.
            before = len(self.nodes)
            with contextlib.suppress(Fail, InvalidArgument, RuntimeException):
                longer = self.pick(*layers)(output, list(y.shape[1:]))
                if 0 < (answer := run(self.model(longer), self.x)).size < LARGEST:
                    output, y, before = longer, answer, len(self.nodes)
                    self.reach = float(np.abs(y).max()) or 1.0
            del self.nodes[before:]
        # The least error may change an index, so it is only taken of the input itself.
        if output == "t0":
            output = self.arg_max(output, self.input)
            y = run(self.model(output), self.x)
        write(stem, self.model(output), self.x, y)


if __name__ == "__main__":
    for number in range(int(sys.argv[1])):
        Graph(number).grow(Path(sys.argv[2]) / f"graph{number}")
