"""tflite_graphs.py COUNT OUT: writes random TensorFlow Lite models in every form, with LiteRT's answers.

Each is `FORM_SEED.tflite`. A quantised one is drawn twice from its seed: first in float, which gives its tensors' ranges.
"""

import math
import random
import sys
from pathlib import Path
from typing import Any

import numpy as np
from tflite_file import FORMS, Array, File, Grid, Tensor, run

FRAMES = 16
FUNCTIONS = ["RELU", "RELU6", "RELU_N1_TO_1", "LOGISTIC", "TANH", "HARD_SWISH", "LEAKY_RELU"]
FLOAT_FUNCTIONS = ["RELU_0_TO_1", "ELU", "GELU", "ABS", "NEG", "SQUARE", "SIN", "COS"]
POSITIVE_FUNCTIONS = ["EXP", "LOG", "SQRT", "RSQRT"]


class Graph:
    """Each layer method takes a tensor, and returns another."""

    def __init__(self, seed: int, form: str, file: File) -> None:
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.form, self.file, self.count = form, file, 0
        # What is drawn depends on the form that is wanted, and not on the file's.
        self.is_float = not form.endswith("int8")

    def pick(self, *options: Any) -> Any:
        return self.random.choice(options)

    def normal(self, *shape: int, fan_in: int = 4) -> Array:
        return self.numbers.normal(0, 1 / math.sqrt(fan_in), shape)

    def new(self, shape: list[int], grid: Grid | None = None) -> Tensor:
        self.count += 1
        return self.file.computed(f"t{self.count}", shape, grid)

    def node(
        self, name: str, inputs: list[Any], shape: list[int], kind: str = "", grid: Grid | None = None, **options: Any
    ) -> Tensor:
        y = self.new(shape, grid)
        self.file.operator(name, inputs, [y], kind, **options)
        return y

    def move(self, name: str, x: Tensor, lists: list[Any], shape: list[int], kind: str = "", **options: Any) -> Tensor:
        return self.node(name, [x, *map(self.file.ints, lists)], shape, kind, x.grid, **options)

    def fused(self) -> dict[str, Any]:
        return {"fusedActivationFunction": self.pick(0, 0, 1, 2, 3)}

    def window(self, x: Tensor, dilated: bool) -> tuple[list[int], list[int], dict[str, Any]]:
        """The kernel, the output's height and width, and the options."""
        kernel, strides = [self.random.randint(1, 4) for _ in "hw"], [self.pick(1, 1, 2, 3) for _ in "hw"]
        gaps = [self.pick(1, 1, 2) if dilated else 1 for _ in "hw"]
        spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, gaps)]
        valid = self.pick(0, 1) and all(span <= length for span, length in zip(spans, x.shape[1:]))
        sizes = [(length - (span if valid else 1)) // stride + 1 for length, span, stride in zip(x.shape[1:], spans, strides)]
        options = {"padding": int(valid), "strideH": strides[0], "strideW": strides[1], **self.fused()}
        return kernel, sizes, options | ({"dilationHFactor": gaps[0], "dilationWFactor": gaps[1]} if dilated else {})

    def parameters(self, x: Tensor, shape: list[int], axis: int, by_filter: bool = True) -> list[Tensor]:
        weights = self.file.weights(self.normal(*shape, fan_in=math.prod(shape) // shape[axis]), axis if by_filter else None)
        return [weights, self.file.bias(self.normal(shape[axis]), x, weights)]

    def conv(self, x: Tensor) -> Tensor:
        kernel, sizes, options = self.window(x, True)
        groups = self.pick(1, 1, 2) if x.shape[3] % 2 == 0 and self.form not in ("uint8", "dynamic") else 1
        filters = groups * self.random.randint(1, 4)
        parameters = self.parameters(x, [filters, *kernel, x.shape[3] // groups], 0)
        return self.node("CONV_2D", [x, *parameters], [1, *sizes, filters], "Conv2D", **options)

    def depthwise(self, x: Tensor) -> Tensor:
        (kernel, sizes, options), each = self.window(x, True), self.pick(1, 1, 2)
        parameters, shape = self.parameters(x, [1, *kernel, each * x.shape[3]], 3), [1, *sizes, each * x.shape[3]]
        return self.node("DEPTHWISE_CONV_2D", [x, *parameters], shape, "DepthwiseConv2D", depthMultiplier=each, **options)

    def transposed_conv(self, x: Tensor) -> Tensor:
        kernel, strides, valid = [self.random.randint(1, 4) for _ in "hw"], [self.pick(1, 2, 2) for _ in "hw"], self.pick(0, 1)
        ends = [size if valid else 1 for size in kernel]
        sizes = [(length - 1) * step + end + self.random.randrange(step) for length, step, end in zip(x.shape[1:], strides, ends)]
        shape = [1, *sizes, self.random.randint(1, 3)]
        weights = self.normal(shape[3], *kernel, x.shape[3], fan_in=2 * x.shape[3])
        stored = self.file.reals(weights) if self.is_float else self.file.weights(weights, 0)
        inputs = [self.file.ints(shape), stored, x, self.file.bias(self.normal(shape[3]), x, stored)]
        options = {"padding": valid, "strideH": strides[0], "strideW": strides[1], **self.fused()}
        return self.node("TRANSPOSE_CONV", inputs, shape, "TransposeConv", **options)

    def pool(self, x: Tensor) -> Tensor:
        (height, width), sizes, options = self.window(x, False)
        name, shape = self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), [1, *sizes, x.shape[3]]
        return self.move(name, x, [], shape, "Pool2D", filterHeight=height, filterWidth=width, **options)

    def resize(self, x: Tensor) -> Tensor:
        sizes, linear = [length * self.pick(1, 2, 2, 3) for length in x.shape[1:3]], self.pick(True, False)
        name, kind = ("RESIZE_BILINEAR", "ResizeBilinear") if linear else ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")
        options = self.pick({}, {"halfPixelCenters": True}, *[{"alignCorners": True}] * linear)
        return self.move(name, x, [sizes], [1, *sizes, x.shape[3]], kind, **options)

    def blocks(self, x: Tensor) -> Tensor:
        _, height, width, channels = x.shape
        if channels % 4 == 0:
            return self.move("DEPTH_TO_SPACE", x, [], [1, 2 * height, 2 * width, channels // 4], "DepthToSpace", blockSize=2)
        x = self.move(
            "PAD", x, [[[0, 0], [0, height % 2], [width % 2, 0], [0, 0]]], [1, height + height % 2, width + width % 2, channels]
        )
        return self.move(
            "SPACE_TO_DEPTH", x, [], [1, x.shape[1] // 2, x.shape[2] // 2, 4 * channels], "SpaceToDepth", blockSize=2
        )

    def excite(self, x: Tensor) -> Tensor:
        mean = self.node("MEAN", [x, self.file.ints([1, 2])], [1, 1, 1, x.shape[3]], "Reducer", keepDims=True)
        return self.node("MUL", [x, self.function(mean, "LOGISTIC")], x.shape, "Mul", **self.fused())

    def dense(self, x: Tensor) -> Tensor:
        units, keeps = self.random.randint(2, 6), self.pick(True, False)
        parameters = self.parameters(x, [units, x.shape[-1] if keeps else math.prod(x.shape)], 0, self.pick(True, False))
        shape = [*x.shape[:-1], units] if keeps else [1, units]
        return self.node("FULLY_CONNECTED", [x, *parameters], shape, "FullyConnected", keepNumDims=keeps, **self.fused())

    def mat_mul(self, x: Tensor) -> Tensor:
        units, swapped = self.random.randint(2, 5), self.pick(True, False)
        weights = self.file.reals(self.normal(*[x.shape[-1], units][:: -1 if swapped else 1], fan_in=x.shape[-1]))
        return self.node("BATCH_MATMUL", [x, weights], [*x.shape[:-1], units], "BatchMatMul", adjY=swapped)

    def lstm(self, x: Tensor) -> Tensor:
        steps, units = math.prod(x.shape[:-1]), self.random.randint(2, 5)
        x = self.move("RESHAPE", x, [[1, steps, -1]], [1, steps, x.shape[-1]])
        shapes = [[units, x.shape[-1]], [units, units], [units]]
        weights, recurrent, bias = ([self.file.reals(2 * self.normal(*shape)) for _ in "ifco"] for shape in shapes)
        state = [self.file.tensor("", [1, units], "float32") for _ in "hc"]
        self.file.graph.tensors[-1].isVariable = self.file.graph.tensors[-2].isVariable = True
        inputs = [x, *weights, *recurrent, *[None] * 3, *bias, None, None, *state, *[None] * 4]
        options = {"fusedActivationFunction": 4, "cellClip": self.pick(0.0, 10.0, 0.5)}
        return self.node("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [1, steps, units], "UnidirectionalSequenceLSTM", **options)

    def function(self, x: Tensor, name: str = "") -> Tensor:
        name = name or self.pick(*FUNCTIONS, *(FLOAT_FUNCTIONS + POSITIVE_FUNCTIONS) * self.is_float)
        if name in POSITIVE_FUNCTIONS:
            x = self.node("ADD", [self.function(x, "LOGISTIC"), self.file.reals(np.array([0.5]))], x.shape, "Add")
        if name in ("LEAKY_RELU", "GELU"):
            kind, options = ("Gelu", {"approximate": self.pick(True, False)}) if name == "GELU" else ("LeakyRelu", {"alpha": 0.3})
            return self.node(name, [x], x.shape, kind, **options)
        # LiteRT fixes the codes of these two.
        lowest = -128 if self.form == "int8" else 0
        return self.node(name, [x], x.shape, "", {"LOGISTIC": (1 / 256, lowest), "TANH": (1 / 128, lowest + 128)}.get(name))

    def softmax(self, x: Tensor) -> Tensor:
        if self.is_float and self.pick(0, 0, 1):
            return self.node("LOG_SOFTMAX", [x], x.shape)
        return self.node("SOFTMAX", [x], x.shape, "Softmax", (1 / 256, -128 if self.form == "int8" else 0), beta=self.pick(1, 2))

    def arg_max(self, x: Tensor) -> Tensor:
        name, axis = self.pick("ARG_MAX", "ARG_MIN"), self.random.randrange(1, len(x.shape))
        y = self.file.tensor("y", [*x.shape[:axis], *x.shape[axis + 1 :]], "int32")
        self.file.operator(name, [x, self.file.ints(axis)], [y], name.title().replace("_", ""), outputType=2)
        return y

    def with_constant(self, x: Tensor) -> Tensor:
        name = self.pick("ADD", "SUB", "MUL", "PRELU", *["DIV", "MAXIMUM", "MINIMUM"] * self.is_float)
        values = self.normal(1 if name.endswith("IMUM") else x.shape[-1])
        operands = [x, self.file.reals(1 + abs(values) if name == "DIV" else values)]
        if name in ("PRELU", "MAXIMUM", "MINIMUM"):
            return self.node(name, operands, x.shape)
        return self.node(name, operands[:: self.pick(1, -1) if name != "DIV" else 1], x.shape, name.title(), **self.fused())

    def branch(self, x: Tensor) -> Tensor:
        name, other = self.pick("ADD", "SUB", "MUL"), self.pick(self.function, self.with_constant)(x)
        return self.node(name, [x, other], x.shape, name.title(), **self.fused())

    def join(self, x: Tensor) -> Tensor:
        # The second part keeps the first's codes, as LiteRT requires.
        other = self.node("RELU", [x], x.shape, "", x.grid)
        if len(x.shape) < 4 and self.pick(True, False):
            return self.node("PACK", [x, other], [*x.shape, 2], "Pack", x.grid, valuesCount=2, axis=self.pick(-1, len(x.shape)))
        axis = self.pick(-1, -1, 1)
        shape = list(np.concatenate([np.zeros(x.shape)] * 2, axis).shape)
        return self.node("CONCATENATION", [x, other], shape, "Concatenation", x.grid, axis=axis)

    def reduce(self, x: Tensor) -> Tensor:
        axes, keeps = (
            self.random.sample(range(1, len(x.shape)), self.pick(1, 2) if len(x.shape) > 3 else 1),
            self.pick(True, False),
        )
        name, shape = self.pick("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), np.zeros(x.shape).sum(tuple(axes), keepdims=keeps).shape
        return self.node(name, [x, self.file.ints(axes)], [*shape], "Reducer", x.grid if "_" in name else None, keepDims=keeps)

    def pad(self, x: Tensor) -> Tensor:
        axes = self.pick([1], [len(x.shape) - 1], *[[1, 2]] * (len(x.shape) == 4))
        pads = [[self.pick(0, 1, 2) * (axis in axes) for _ in "ab"] for axis in range(len(x.shape))]
        shape = [length + sum(pair) for length, pair in zip(x.shape, pads)]
        if all(max(pair) < length for length, pair in zip(x.shape, pads)) and self.pick(True, False):
            return self.move("MIRROR_PAD", x, [pads], shape, "MirrorPad", mode=self.pick(0, 1))
        return self.move("PAD", x, [pads], shape)

    def reshape(self, x: Tensor) -> Tensor:
        order = [0, *self.random.sample(range(1, len(x.shape)), len(x.shape) - 1)]
        if len(x.shape) < 4 and self.pick(True, False):
            axis = self.random.randint(1, len(x.shape))
            x = self.move("EXPAND_DIMS", x, [axis], [*x.shape[:axis], 1, *x.shape[axis:]])
            squeezed = [*x.shape[:axis], *x.shape[axis + 1 :]]
            return self.move("SQUEEZE", x, [], squeezed, "Squeeze", squeezeDims=[axis]) if self.pick(0, 0, 1) else x
        if self.pick(True, False):
            return self.move("TRANSPOSE", x, [order], [x.shape[axis] for axis in order])
        flat = [1, math.prod(x.shape)]
        return (
            self.move("RESHAPE", x, [], flat, "Reshape", newShape=[1, -1])
            if self.pick(0, 1)
            else self.move("RESHAPE", x, [flat], flat)
        )

    def strided_slice(self, x: Tensor) -> Tensor:
        at, length = self.pick((1, x.shape[1]), (-1, x.shape[-1]))
        start, step = self.random.randrange(length), self.pick(1, 1, 2, -1)
        entry = self.pick(
            slice(start, None, step), slice(None, start - length + 1 or None), *[start, start - length] * (len(x.shape) > 2)
        )
        index = [slice(None), entry] if at == 1 else [Ellipsis, entry]
        if len(x.shape) < 4 and self.pick(0, 0, 1):
            index.insert(self.pick(1, 2), None)
        slices = [it if isinstance(it, slice) else slice(it, it + 1) if isinstance(it, int) else slice(0, 0) for it in index]
        masks = {
            "beginMask": [it.start is None for it in slices],
            "endMask": [it.stop is None for it in slices],
            "ellipsisMask": [it is Ellipsis for it in index],
            "newAxisMask": [it is None for it in index],
            "shrinkAxisMask": [isinstance(it, int) for it in index],
        }
        options = {name: sum(bit << place for place, bit in enumerate(bits)) for name, bits in masks.items()}
        lists = [[it.start or 0 for it in slices], [it.stop or 0 for it in slices], [it.step or 1 for it in slices]]
        return self.move("STRIDED_SLICE", x, lists, list(np.zeros(x.shape)[tuple(index)].shape), "StridedSlice", **options)

    def part(self, x: Tensor) -> Tensor:
        *lead, length = x.shape
        cut, name = self.random.randrange(length), self.pick("SLICE", "GATHER", "SPLIT", "SPLIT_V", "UNPACK", "TILE", "REVERSE_V2")
        if name == "TILE":
            return self.move(name, x, [[1] * len(lead) + [2]], [*lead, 2 * length])
        if name == "REVERSE_V2":
            return self.move(name, x, [[self.random.randint(1, len(lead))]], x.shape)
        if name == "GATHER":
            return self.move(name, x, [self.random.sample(range(length), cut + 1)], [*lead, cut + 1], "Gather", axis=len(lead))
        if name == "SPLIT" and length % 2 == 0:
            parts = [self.new([*lead, length // 2], x.grid) for _ in "ab"]
            self.file.operator(name, [self.file.ints(-1), x], parts, "Split", numSplits=2)
        elif name == "SPLIT_V" and cut:
            parts = [self.new([*lead, size], x.grid) for size in (cut, length - cut)]
            self.file.operator(
                name, [x, self.file.ints([-1, length - cut]), self.file.ints(len(lead))], parts, "SplitV", numSplits=2
            )
        elif name == "UNPACK" and len(lead) > 1:
            parts = [self.new(lead, x.grid) for _ in range(length)]
            self.file.operator(name, [x], parts, "Unpack", num=length, axis=len(lead))
        else:
            return self.move("SLICE", x, [[0] * len(lead) + [cut], [*lead, -1]], [*lead, length - cut])
        return self.random.choice(parts)

    def grow(self) -> tuple[bytes, Array]:
        """The file, and frames for it."""
        shape = [1, *(self.random.randint(1, 7) for _ in range(self.pick(0, 1, 2, 2, 2))), self.pick(1, 2, 3, 4, 4)]
        frames = self.numbers.uniform(-1, 1, [FRAMES, *shape[1:]]).astype(np.float32)
        x = y = self.new(shape)
        float_ports = self.pick(True, False)
        if y.grid and float_ports:
            x = self.file.tensor("x", shape, "float32")
            self.file.operator("QUANTIZE", [x], [y])
        elif y.grid:
            frames = self.file.codes(frames, y.grid)
        # The least error may change an index, so it is only taken of the input itself, on a grid that gives ties too.
        if len(shape) > 2 and self.is_float and self.random.random() < 0.04:
            return self.file.contents(x, self.arg_max(y)), np.round(16 * frames) / 16
        for _ in range(self.random.randint(1, 6)):
            layers = [self.dense, self.function, self.function, self.with_constant, self.branch, self.join, self.pad]
            layers += [self.reshape, self.strided_slice, self.part, self.softmax]
            layers += [self.mat_mul, self.lstm] * self.is_float + [self.reduce] * (len(y.shape) > 2)
            images = [self.conv, self.depthwise, self.pool] * 3 + [self.transposed_conv, self.resize, self.blocks, self.excite] * 2
            if math.prod(y.shape) < 2000:
                y = self.pick(*layers, *images * (len(y.shape) == 4))(y)
        if y.grid and float_ports:
            codes, y = y, self.file.tensor("y", y.shape, "float32")
            self.file.operator("DEQUANTIZE", [codes], [y])
        return self.file.contents(x, y), frames


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        form = FORMS[seed % len(FORMS)]
        _, ranges = run(*Graph(seed, form, File("float32", {})).grow())
        contents, frames = Graph(seed, form, File(form, ranges)).grow()
        path = Path(sys.argv[2]) / f"{form}_{seed}.tflite"
        path.write_bytes(contents)
        frames.astype("<f4").tofile(path.with_suffix(".x"))
        run(contents, frames)[0].astype("<f4").tofile(path.with_suffix(".y"))
