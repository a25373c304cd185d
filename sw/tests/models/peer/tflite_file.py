"""Writes TensorFlow Lite files with the schema's own classes, in each form that the converter gives, and runs them."""

from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

Array = NDArray[Any]
# A scale and a zero point.
Grid = tuple[float, int]
FORMS = ["float32", "float16", "dynamic", "int8", "uint8"]


@dataclass
class Tensor:
    index: int
    shape: list[int]
    grid: Grid | None


class File:
    """One form of a model. `ranges` holds the least and the greatest value of each tensor, by name, in the float form."""

    def __init__(self, form: str, ranges: dict[str, tuple[float, float]]) -> None:
        self.form, self.ranges, self.quantised = form, ranges, form.endswith("int8")
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []

    def tensor(self, name: str, shape: list[int], dtype: str, grid: Any = None, axis: int = 0) -> Tensor:
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.type = name, shape, getattr(schema.TensorType, dtype.upper())
        if grid:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = (np.ravel(part).tolist() for part in grid)
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return Tensor(len(self.graph.tensors) - 1, shape, grid)

    def stored(self, values: Array, grid: Any = None, axis: int = 0) -> Tensor:
        tensor = self.tensor(f"c{len(self.model.buffers)}", list(values.shape), values.dtype.name, grid, axis)
        self.graph.tensors[-1].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return tensor

    def ints(self, values: Any) -> Tensor:
        return self.stored(np.asarray(values, np.int32))

    def spanning(self, low: float, high: float) -> Grid:
        low, high = min(low, 0.0), max(high, 0.01)
        scale = float(np.float32((high - low) / 255))
        return scale, round(-low / scale) + np.iinfo(self.form).min

    def codes(self, values: Array, grid: Grid) -> Array:
        return np.clip(np.round(values / grid[0]) + grid[1], np.iinfo(self.form).min, np.iinfo(self.form).max).astype(self.form)

    def computed(self, name: str, shape: list[int], grid: Grid | None = None) -> Tensor:
        if not self.quantised:
            return self.tensor(name, shape, "float32")
        return self.tensor(name, shape, self.form, grid or self.spanning(*self.ranges[name]))

    def reals(self, values: Array) -> Tensor:
        if self.form == "float16":
            widened = self.tensor("", list(values.shape), "float32")
            self.operator("DEQUANTIZE", [self.stored(values.astype(np.float16))], [widened])
            return widened
        if not self.quantised:
            return self.stored(values.astype(np.float32))
        grid = self.spanning(values.min(), values.max())
        return self.stored(self.codes(values, grid), grid)

    def weights(self, values: Array, axis: int | None) -> Tensor:
        """With a scale for each index of `axis`, in the forms that have one."""
        if self.form not in ("dynamic", "int8"):
            return self.reals(values)
        others = tuple(other for other in range(values.ndim) if other != axis)
        scales = (np.abs(values).max(others, keepdims=True) / 127).astype(np.float32)
        return self.stored(np.round(values / scales).astype(np.int8), (scales, np.zeros(scales.size, int)), axis or 0)

    def bias(self, values: Array, x: Tensor, weights: Tensor) -> Tensor:
        if not (x.grid and weights.grid):
            return self.reals(values)
        scales = x.grid[0] * np.ravel(weights.grid[0])
        return self.stored(np.round(values / scales).astype(np.int32), (scales, np.zeros(scales.size, int)))

    def operator(self, name: str, inputs: list[Any], outputs: list[Tensor], kind: str = "", **options: Any) -> None:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = ([it.index if it else -1 for it in side] for side in (inputs, outputs))
        if kind:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{kind}Options")
            operator.builtinOptions = getattr(schema, f"{kind}OptionsT")()
            assert set(options) <= set(vars(operator.builtinOptions)), options
            vars(operator.builtinOptions).update(options)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)

    def contents(self, x: Tensor, y: Tensor) -> bytes:
        self.graph.inputs, self.graph.outputs = [x.index], [y.index]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def run(contents: bytes, frames: Array) -> tuple[Array, dict[str, tuple[float, float]]]:
    """Each frame's output under LiteRT's own kernels, and the range of each named tensor."""
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    model = Interpreter(model_content=contents, experimental_op_resolver_type=resolver, experimental_preserve_all_tensors=True)
    model.allocate_tensors()
    named = {it["name"]: it["index"] for it in model.get_tensor_details() if it["name"].startswith("t")}
    outputs, seen = [], []
    for frame in frames:
        model.reset_all_variables()
        model.set_tensor(model.get_input_details()[0]["index"], frame[None])
        model.invoke()
        outputs.append(model.get_tensor(model.get_output_details()[0]["index"]))
        seen.append({name: model.get_tensor(index) for name, index in named.items()})
    ranges = {name: (float(min(it[name].min() for it in seen)), float(max(it[name].max() for it in seen))) for name in named}
    return np.stack(outputs), ranges
