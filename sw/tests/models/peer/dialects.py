"""dialects.py COUNT OUT: writes random networks in the forms that other tools give them, with those tools' answers.

ONNX Runtime's quantiser writes `static_*` in the QOperator form and `dynamic_*` with integer products. The qonnx package
converts `last_*` to its channels-last domain, and runs them.
"""

import logging
import math
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from graphs import Graph
from onnx_runtime import run
from onnxruntime import quantization
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.channels_last import InsertChannelsLastDomainsAndTrafos
from qonnx.util.cleanup import cleanup_model


class Frames(quantization.CalibrationDataReader):
    def __init__(self, graph: Graph) -> None:
        self.left = [{"x": graph.x}]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.left.pop() if self.left else None


def network(seed: int, normalises: bool) -> tuple[Graph, onnx.ModelProto]:
    graph = Graph(seed)
    rank, pick = graph.pick(1, 2), graph.pick
    graph.opset, graph.batch, graph.input = 13, "n", [3, *[6] * rank]
    graph.x = graph.numbers.uniform(-1, 1, [64, *graph.input]).astype(np.float32)
    window = {"kernel_shape": [3] * rank, "pads": [1] * 2 * rank, "strides": [1] * rank, "dilations": [1] * rank, "group": 1}
    x = graph.node("Conv", "x", graph.normal(4, 3, *[3] * rank), graph.normal(4), **window)
    if normalises:
        x = graph.node("BatchNormalization", x, *(graph.constant(graph.numbers.uniform(0.5, 1, 4)) for _ in range(4)))
    y = graph.node(pick("Relu", "LeakyRelu", "Sigmoid"), x)
    joins = pick("Add", "Concat")
    x, channels = (graph.node(joins, x, y, axis=1), 8) if joins == "Concat" else (graph.node(joins, x, y), 4)
    pool, length = pick(("MaxPool", 3), ("AveragePool", 3), ("GlobalAveragePool", 1))
    x = graph.node(pool, x, **({"kernel_shape": [2] * rank, "strides": [2] * rank} if length > 1 else {}))
    x, inputs = graph.node("Flatten", x), channels * length**rank
    weights = graph.numbers.normal(0, 1 / math.sqrt(inputs), [5, inputs])
    if pick(True, False):
        return graph, graph.model(graph.node("Gemm", x, graph.constant(weights), graph.normal(5), transB=1))
    return graph, graph.model(graph.node("MatMul", x, graph.constant(weights.T)))


def write(seed: int, folder: Path) -> None:
    form = ["static", "static", "dynamic", "last"][seed % 4]
    (graph, model), path = network(seed, form == "last"), folder / f"{form}_{seed}.onnx"
    model = onnx.shape_inference.infer_shapes(model)
    if form == "last":
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
        model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
        del model.graph.value_info[:]
        last = cleanup_model(ModelWrapper(model)).transform(InsertChannelsLastDomainsAndTrafos())
        assert any(node.domain.endswith("channels_last") for node in last.graph.node)
        last.save(path)
        graph.x = graph.x[:4]
        y = np.array([execute_onnx(last, {"global_in": frame[None]})["global_out"] for frame in graph.x])
    else:
        if form == "static":
            codes = graph.pick(quantization.QuantType.QInt8, quantization.QuantType.QUInt8)
            options = {"per_channel": graph.pick(True, False), "activation_type": codes, "reduce_range": True}
            quantization.quantize_static(model, path, Frames(graph), quantization.QuantFormat.QOperator, **options)
        else:
            quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)
        y = run(onnx.load(path), graph.x)
    graph.x.tofile(path.with_suffix(".x"))
    y.astype("<f4").tofile(path.with_suffix(".y"))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    warnings.simplefilter("ignore")
    for number in range(int(sys.argv[1])):
        write(number, Path(sys.argv[2]))
