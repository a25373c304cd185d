"""conformance.py DATA OUT: rewrites ONNX's conformance cases as models with one input.

Each case is written twice. `stream-NAME` keeps its first input and binds the rest as constants. `folded-NAME` binds
them all and adds the result to a new input of zeros, which checks constant folding.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper


def write(stem: Path, model: onnx.ModelProto, x: NDArray[np.generic], y: NDArray[np.generic]) -> None:
    onnx.save(model, stem.with_suffix(".onnx"))
    x.astype("<f4").tofile(stem.with_suffix(".x"))
    y.astype("<f4").tofile(stem.with_suffix(".y"))


def convert(case: Path, out: Path) -> None:
    model, data = onnx.load(case / "model.onnx"), case / "test_data_set_0"
    graph = model.graph
    bound = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in bound]
    kinds = [value.type.tensor_type.elem_type for value in [*inputs, graph.output[0]]]
    if {TensorProto.UNDEFINED, TensorProto.STRING, TensorProto.BFLOAT16} & set(kinds):
        return
    tensors = [onnx.load_tensor(data / f"input_{at}.pb") for at in range(len(inputs))]
    for tensor, value in zip(tensors, inputs, strict=True):
        tensor.name = value.name
    y = numpy_helper.to_array(onnx.load_tensor(data / "output_0.pb"))
    graph.initializer.extend(tensors[1:])
    if tensors:
        write(out / f"stream-{case.name}", model, numpy_helper.to_array(tensors[0]), y)

    graph.initializer.extend(tensors[:1])
    graph.input.append(helper.make_tensor_value_info("zeros", TensorProto.FLOAT, [1, *y.shape]))
    graph.node.append(helper.make_node("Add", ["zeros", graph.output[0].name], ["total"]))
    graph.output[0].name = "total"
    write(out / f"folded-{case.name}", model, np.zeros_like(y), y)


if __name__ == "__main__":
    np.seterr(over="ignore")
    for folder in sorted(Path(sys.argv[1]).glob("*/*/test_data_set_0")):
        convert(folder.parent, Path(sys.argv[2]))
