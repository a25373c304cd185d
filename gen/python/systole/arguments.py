"""The forms in which a network and its data may be given, and the plain values that the native module takes."""

import io
import json
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError


@runtime_checkable
class Message(Protocol):
    """An onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


PathLike: TypeAlias = str | os.PathLike[str]
# A spec's or a model's file, a spec, or an ONNX or TensorFlow Lite model in memory.
Source: TypeAlias = PathLike | Mapping[str, Any] | bytes | Message
# A file or folder, the frames, the frames and their labels or targets, or arrays by name as in an .npz file.
Data: TypeAlias = PathLike | ArrayLike | tuple[ArrayLike, ArrayLike] | Mapping[str, ArrayLike]
# Whether to print progress, or a function of the task, its steps so far and in all, and a detail. A note has no task.
Progress: TypeAlias = bool | Callable[[str, int, int, str], object]
NativeData: TypeAlias = str | list[tuple[str, bytes, NDArray[np.uint8]]]


class Request(NamedTuple):
    path: str
    spec: str | None
    model: bytes | None
    data: NativeData | None
    test: NativeData | None
    settings: str
    hardware: str


def arrays(data: Data) -> dict[str, NDArray[Any]]:
    if isinstance(data, tuple) and len(data) == 2:
        data = {"x": data[0], "y": data[1]}
    try:
        named = {name: np.asarray(it) for name, it in (data if isinstance(data, Mapping) else {"x": data}).items()}
    except ValueError as error:
        raise InputError(f"the data is not an array: {error}") from error
    for name, array in named.items():
        # pandas keeps text as objects.
        if array.dtype.hasobject and all(isinstance(it, str) for it in array.flat):
            named[name] = array.astype(str)
        elif array.dtype.hasobject:
            raise InputError(f"the array `{name}` holds Python objects; give numbers, or text for labels")
    return named


def native_data(data: Data) -> NativeData:
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)

    def entry(name: str, array: NDArray[Any]) -> tuple[str, bytes, NDArray[np.uint8]]:
        array, header = np.ascontiguousarray(array), io.BytesIO()
        np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
        return name, header.getvalue(), array.reshape(-1).view(np.uint8)

    return [entry(name, array) for name, array in arrays(data).items()]


def as_json(mapping: Mapping[str, Any]) -> str:
    def plain(value: object) -> object:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            return dict(value)
        raise InputError(f"a spec holds numbers, text, paths, lists and dicts, and not a {type(value).__name__}")

    return json.dumps(mapping, default=plain, ensure_ascii=False, indent=1)


def request(
    source: Source, data: Data | None, test: Data | None, settings: Mapping[str, Any] | None, hardware: Mapping[str, Any]
) -> Request:
    if isinstance(source, Message):
        source = source.SerializeToString()
    path, spec, model = "network", None, None
    if isinstance(source, Mapping):
        spec = as_json(source)
    elif isinstance(source, bytes):
        path, model = "model.tflite" if source[4:8] == b"TFL3" else "model.onnx", source
    elif isinstance(source, str | os.PathLike):
        path = os.fspath(source)
    else:
        raise InputError(
            f"a source is a file, a spec as a dict, or an ONNX or TensorFlow Lite model, and not a {type(source).__name__}; "
            "export a Keras or PyTorch model first"
        )
    train, held_out = (None if it is None else native_data(it) for it in (data, test))
    return Request(path, spec, model, train, held_out, as_json(settings or {}), as_json(hardware))
