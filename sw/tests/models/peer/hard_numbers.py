"""hard_numbers.py COUNT OUT: writes models that are hard on fixed point, with their own runtime's answers.

`exact_*` are quantised with powers of two, in every rounding mode; QONNX's executor or ONNX Runtime runs them. `float_*`
have features and outputs in any units, and data with tails. `NAME.c` holds the frames to calibrate on.
"""

import itertools
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnx_runtime import run
from qonnx.custom_op.general import bipolar_quant, intquant, trunc

QONNX = "qonnx.custom_op.general"
MODES = ["ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN"]
FRAMES = 512
Array = NDArray[np.float32]


class Graph:
    def __init__(self, seed: int) -> None:
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: Any, dtype: type = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"t{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def model(self, shape: list[int]) -> onnx.ModelProto:
        ports: list[tuple[str, list[str | int] | None]] = [("x", ["n", *shape]), (self.nodes[-1].output[0], None)]
        inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)] for name, dims in ports)
        graph = helper.make_graph(self.nodes, "drawn", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13), helper.make_opsetid(QONNX, 1)], ir_version=8)

    def quantise(self, x: str, qdq: bool) -> str:
        scale, zero_point = 2.0 ** -self.random.randint(1, 4), self.random.choice([0, 0, 1, 2, 3])
        if qdq:
            grid = [self.constant(scale), self.constant(zero_point, self.random.choice([np.int8, np.uint8]))]
            return self.node("DequantizeLinear", [self.node("QuantizeLinear", [x, *grid]), *grid])
        if self.random.random() < 0.1:
            return self.node("BipolarQuant", [x, self.constant(scale)], domain=QONNX)
        grid = [self.constant(value) for value in (scale, zero_point, self.random.randint(3, 6))]
        flags = {"signed": self.random.randint(0, 1), "narrow": self.random.randint(0, 1)}
        return self.node("Quant", [x, *grid], domain=QONNX, rounding_mode=self.random.choice(MODES), **flags)

    def weights(self, shape: list[int], qdq: bool) -> str:
        if qdq:
            return self.node("DequantizeLinear", [self.constant(self.numbers.integers(-7, 8, shape), np.int8), self.constant(0.125)])
        grid = [self.constant(value) for value in (self.numbers.integers(-16, 16, shape) / 16, 0.125, 0, 4)]
        return self.node("Quant", grid, domain=QONNX, rounding_mode=self.random.choice(MODES), signed=1, narrow=0)

    def truncated_mean(self, x: str) -> str:
        """A pool as Brevitas exports one."""
        x = self.node("Quant", [x, *map(self.constant, (0.25, 0, 5))], domain=QONNX, rounding_mode="ROUND", signed=1, narrow=0)
        sums = self.node("Mul", [self.node("AveragePool", [x], kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1), self.constant(9)])
        widths = self.random.choice([(9, 6), (9, 2.0, 5)])
        return self.node("Trunc", [sums, *map(self.constant, (0.25, 0, *widths))], domain=QONNX, rounding_mode=self.random.choice(MODES))

    def exact(self) -> tuple[onnx.ModelProto, Array]:
        qdq = self.random.random() < 0.3
        x = self.quantise("x", qdq)
        for _ in range(self.random.randint(1, 3)):
            sums = self.node("Conv", [x, self.weights([2, 2, 3, 3], qdq)], pads=[1] * 4)
            sums = self.node("Add", [sums, x]) if self.random.random() < 0.5 else sums
            sums = self.node("Relu", [sums]) if self.random.random() < 0.5 else sums
            x = self.truncated_mean(sums) if not qdq and self.random.random() < 0.25 else self.quantise(sums, qdq)
        if self.random.random() < 0.5:
            self.node("MatMul", [self.node("Flatten", [x]), self.weights([32, 3], qdq)])
        data = self.numbers.uniform(-2, 2, [FRAMES, 2, 4, 4])
        return self.model([2, 4, 4]), (np.round(data * 32) / 32 if self.random.random() < 0.5 else data).astype(np.float32)

    def units(self, count: int) -> tuple[Any, Any]:
        deviation = 10.0 ** self.numbers.integers(-3, 5, count)
        return deviation * self.numbers.choice([0, 3, -20, 120], count), deviation

    def regression(self) -> tuple[onnx.ModelProto, Array]:
        sizes = [self.random.randint(2, 10), *[32] * self.random.randint(0, 3), self.random.randint(1, 4)]
        mean, deviation = self.units(sizes[0])
        x = self.node("Div", [self.node("Sub", ["x", self.constant(mean)]), self.constant(deviation)])
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
            x = self.node(self.random.choice(["Relu", "Relu", "Tanh", "LeakyRelu"]), [x]) if layer else x
            weights, bias = self.numbers.normal(0, (1.5 / inputs) ** 0.5, [inputs, outputs]), self.numbers.normal(0, 0.1, outputs)
            x = self.node("Gemm", [x, self.constant(weights), self.constant(bias)])
        if self.random.random() < 0.3:
            x = self.node(self.random.choice(["Sigmoid", "Tanh"]), [x])
        offset, scale = self.units(sizes[-1])
        self.node("Add", [self.node("Mul", [x, self.constant(scale)]), self.constant(offset)])
        data = self.numbers.normal(size=[8 * FRAMES, sizes[0]])
        if self.random.random() < 0.5:
            # Each feature has its rare events in both halves.
            for feature in range(sizes[0]):
                data[feature * 97 :: 1024, feature] = [25, -25, 25, -25]
        return self.model(sizes[:1]), (mean + deviation * data).astype(np.float32)


def execute(model: onnx.ModelProto, x: Array) -> Array:
    """QONNX's own operators for its nodes, and ONNX Runtime for each of the others."""
    if all(node.domain != QONNX for node in model.graph.node):
        return run(model, x)
    values = {"x": x} | {constant.name: numpy_helper.to_array(constant) for constant in model.graph.initializer}
    for node in model.graph.node:
        kinds = {"Quant": intquant.IntQuant, "BipolarQuant": bipolar_quant.BipolarQuant}
        kinds["Trunc"] = trunc.Trunc_v2 if len(node.input) == 6 else trunc.Trunc_v1
        if node.domain == QONNX:
            kinds[node.op_type](node).execute_node(values, model.graph)
        else:
            first, *rest = node.input
            shapes = {first: values[first].shape, node.output[0]: None}
            x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items())
            alone = helper.make_graph([node], "alone", [x], [y], [numpy_helper.from_array(values[name], name) for name in rest])
            values[node.output[0]] = run(helper.make_model(alone, opset_imports=model.opset_import, ir_version=8), values[first])
        values[node.output[0]] = np.asarray(values[node.output[0]], np.float32)
    return values[model.graph.output[0].name]


def main() -> None:
    count, out = int(sys.argv[1]), Path(sys.argv[2])
    for seed in range(count):
        for kind, (model, data) in {"exact": Graph(seed).exact(), "float": Graph(seed).regression()}.items():
            path, (calibration, test) = out / f"{kind}_{seed}.onnx", np.split(data, 2)
            onnx.save(model, path)
            for extension, values in {".c": calibration, ".x": test, ".y": execute(model, test)}.items():
                values.tofile(path.with_suffix(extension))


if __name__ == "__main__":
    main()
