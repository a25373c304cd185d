"""The models of ../shared/zoo, frames for each, and its own runtime's answers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import onnx
import onnxruntime
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray
from PIL import Image
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.util.cleanup import cleanup_model
from skimage import data

SHARED = Path(__file__).resolve().parents[3] / "shared"
PHOTOGRAPHS = ["astronaut", "camera", "chelsea", "coffee", "coins", "rocket", "stereo_motorcycle", "brick", "grass"]
Array = NDArray[Any]
# By the name of an input or an output, with the batch first.
Arrays = dict[str, Array]


@functools.cache
def photograph(name: str) -> Image.Image:
    pixels = getattr(data, name)()
    return Image.fromarray(pixels[0] if isinstance(pixels, tuple) else pixels)


def crops(count: int, height: int, width: int, mode: str = "RGB") -> Array:
    """Bytes of random parts of the photographs, each at least 40% as large as it could be."""
    random, frames = np.random.default_rng(0), []
    for name in random.choice(PHOTOGRAPHS, count):
        image = photograph(name)
        size = np.array([width, height]) * min(image.width / width, image.height / height) * random.uniform(0.4, 1)
        left, top = random.uniform(0, image.size - size)
        frames.append(image.resize((width, height), box=(left, top, left + size[0], top + size[1])).convert(mode))
    return np.array(frames).reshape(count, height, width, -1)


def planes(count: int, height: int, width: int) -> Array:
    return crops(count, height, width).transpose(0, 3, 1, 2).astype(np.float32)


def normal(count: int, *shape: int) -> Array:
    return np.random.default_rng(0).normal(0, 1, (count, *shape))


def spectra(count: int) -> Array:
    """Magnitudes of a synthetic voice in noise, as windows of 512 samples, 128 apart."""
    random, time = np.random.default_rng(0), np.arange(128 * count + 384) / 16000
    phase = 2 * np.pi * np.cumsum(150 + 50 * np.sin(2 * np.pi * 1.3 * time)) / 16000
    voice = sum(np.sin(overtone * phase) / overtone for overtone in range(1, 20)) * np.sin(2 * np.pi * 4 * time) ** 2
    sound = 0.1 * voice + random.normal(0, 0.02, len(time))
    return np.abs(np.fft.rfft(np.lib.stride_tricks.sliding_window_view(sound, 512)[::128]))[:, None]


def keywords(count: int) -> Array:
    """Stand-ins for spectrograms: real keywords' cepstra, spread back over 40 bands and over a byte."""
    cepstra = (np.load(SHARED / "data/kws_mfcc.npz")["x"][:count].reshape(count, 49, 10) - 83.0).clip(-100)
    bands = cepstra @ np.cos(np.pi / 40 * np.outer(np.arange(10), np.arange(40) + 0.5))
    low, high = np.percentile(bands, [30, 99.9])
    return (255 * (bands - low) / (high - low) - 128).round().clip(-128, 127).reshape(count, -1)


@dataclass
class Model:
    file: str
    # The first input of so many frames.
    frames: Callable[[int], Array]
    # The outputs that are scores along their last axis, by position.
    scores: tuple[int, ...] = ()
    tested: int = 64
    size: tuple[int, ...] = ()
    # Whether Systole gets all the frames in one file, and holds some out itself.
    one_file: bool = False

    @property
    def path(self) -> Path:
        return SHARED / "zoo" / self.file

    def run(self, x: Array) -> tuple[Arrays, Arrays]:
        """All its inputs, and its outputs."""
        if self.path.suffix == ".tflite":
            return litert(self.path, x, OpResolverType.BUILTIN)
        model = onnx.load(self.path)
        if any(node.op_type == "Quant" for node in model.graph.node):
            return qonnx(model, x.astype(np.float32))
        return onnx_runtime(model, x.astype(np.float32))


def litert(path: Path, x: Array, kernels: OpResolverType) -> tuple[Arrays, Arrays]:
    """A final softmax is left out, as Systole leaves it out."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    graph, builder = model.subgraphs[0], flatbuffers.Builder()
    name, code = graph.tensors[graph.outputs[0]].name.decode(), model.operatorCodes[graph.operators[-1].opcodeIndex]
    if max(code.builtinCode, code.deprecatedBuiltinCode) == schema.BuiltinOperator.SOFTMAX:
        graph.outputs, model.signatureDefs = graph.operators.pop().inputs, None
    # Old converters gave a bias the axis of its weights, which LiteRT now refuses.
    for tensor in graph.tensors:
        if tensor.quantization and tensor.shape is not None and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0
    builder.Finish(model.Pack(builder), b"TFL3")
    runtime = Interpreter(model_content=bytes(builder.Output()), experimental_op_resolver_type=kernels, num_threads=1)
    runtime.allocate_tensors()
    port, output = runtime.get_input_details()[0], runtime.get_output_details()[0]
    x, y = x.astype(port["dtype"]), []
    for frame in x:
        runtime.reset_all_variables()
        runtime.set_tensor(port["index"], frame[None])
        runtime.invoke()
        y.append(runtime.get_tensor(output["index"])[0])
    scale, zero_point = output["quantization"]
    return {port["name"]: x}, {name: (np.array(y, np.float32) - zero_point) * (scale or 1)}


def qonnx(model: onnx.ModelProto, x: Array) -> tuple[Arrays, Arrays]:
    for node in model.graph.node:
        node.domain = "qonnx.custom_op.general" if node.op_type == "Quant" else node.domain
    ports, batch = [model.graph.input[0].name, model.graph.output[0].name], 8
    wrapped = cleanup_model(ModelWrapper(model), override_inpsize=batch)
    y = [execute_onnx(wrapped, {"global_in": part})["global_out"] for part in np.split(x, len(x) // batch)]
    return {ports[0]: x}, {ports[1]: np.concatenate(y)}


def onnx_runtime(model: onnx.ModelProto, x: Array) -> tuple[Arrays, Arrays]:
    """The first input takes the size of `x`. A second one is a state, which gets the last frame's second output."""
    for dim, length in zip(model.graph.input[0].type.tensor_type.shape.dim[1:], x.shape[1:]):
        dim.dim_value = length
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    ports = [[port.name for port in side] for side in (session.get_inputs(), session.get_outputs())]
    state, inputs, outputs = [np.zeros(port.shape, np.float32) for port in session.get_inputs()[1:]], [], []
    for frame in x:
        inputs.append([frame[None], *state])
        outputs.append(session.run(None, dict(zip(ports[0], inputs[-1]))))
        state = outputs[-1][1:] if state else []
    return dict(zip(ports[0], map(np.concatenate, zip(*inputs)))), dict(zip(ports[1], map(np.concatenate, zip(*outputs))))


MODELS = [
    Model("micro_speech.tflite", keywords, (0,), 400),
    Model("mnist_lstm.tflite", lambda n: np.load(SHARED / "data/mnist.npz")["x"][:n].reshape(n, 28, 28) / 255, (0,), 400),
    Model("person_detect.tflite", lambda n: crops(n, 96, 96, "L") - 128.0, (0,), 400),
    Model("mcunet_vww.tflite", lambda n: crops(n, 80, 80) / 127.5 - 1, (0,), 400),
    Model("mbnet_v1_025_u8.tflite", lambda n: crops(n, 128, 128), (0,), 400),
    Model("mbnet_v2_bird.tflite", lambda n: crops(n, 224, 224), (0,), 200),
    Model("meet_segm.tflite", lambda n: crops(n, 96, 160) / 255),
    Model("go1_policy.onnx", lambda n: normal(n, 48), tested=400),
    Model("radioml_vgg10.onnx", lambda n: normal(n, 2, 1024), (0,), 400),
    Model("dtln_lstm.onnx", spectra, tested=400),
    Model("espcn_subpixel.onnx", lambda n: planes(n, 64, 64) / 255, size=(64, 64)),
    Model("espcn_resize_w4a4.onnx", lambda n: planes(n, 128, 128) / 255, tested=16),
    Model("ultraface_slim.onnx", lambda n: (planes(n, 240, 320) - 127) / 128, (0,)),
    Model("fastestdet.onnx", lambda n: planes(n, 352, 352) / 255, one_file=True),
]
