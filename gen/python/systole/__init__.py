"""From a small neural network to verified FPGA hardware.

    build = systole.build("model.onnx", data=samples, output="out", target="ecp5-25k")
    outputs = build.predict(samples)
    build.report["hardware"]["frames_per_second"]
"""

import html
import json
import os
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from .arguments import Data, PathLike, Progress, Source, arrays, native_data, request
from .errors import CheckFailedError, DoesNotFitError, InputError, SystoleError

__all__ = [
    "Build",
    "CheckFailedError",
    "DoesNotFitError",
    "InputError",
    "Plan",
    "SystoleError",
    "build",
    "plan",
    "predict",
    "simulate",
    "tune",
]
__version__ = _native.VERSION
_native.set_program(_native.__file__)


class Plan(dict[str, Any]):
    """What `systole plan --json` prints. It shows as the command's table."""

    table: str

    def __repr__(self) -> str:
        return self.table

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.table)}</pre>"


class Build:
    """A build folder. In Jupyter it shows as its report."""

    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def __init__(self, folder: PathLike) -> None:
        """Opens a folder that `build` or the `systole` command made."""
        self.folder = Path(folder).absolute()
        self._weights: tuple[int, int] | None = None
        self._network()

    def _network(self) -> _native.Network:
        """The folder's models, which are read again if it has been rebuilt."""
        path = self.folder / "weights.safetensors"
        weights = (path.stat().st_ino, path.stat().st_mtime_ns) if path.is_file() else None
        if weights is None or weights != self._weights:
            self._loaded, self._weights = _native.Network(self.folder), weights
        return self._loaded

    @property
    def report(self) -> dict[str, Any]:
        """report.json."""
        return dict(json.loads((self.folder / "report.json").read_bytes()))

    @property
    def vectors(self) -> dict[str, NDArray[Any]]:
        """vectors.npz: the codes that passed through the ports in the last simulation."""
        with np.load(self.folder / "vectors.npz") as file:
            return dict(file)

    def predict(self, data: Data, *, engine: str = "fixed") -> Any:
        """Real values as float32, batch first, in the source model's layout: an array, or for several outputs a dict of them.

        The "fixed" engine gives what the hardware does, bit for bit. The other is "float".
        """
        if engine not in ("fixed", "float"):
            raise InputError(f'engine must be "fixed" or "float", not {engine!r}')
        outputs, warning = self._network().predict(native_data(data), engine == "float")
        if warning:
            warnings.warn(warning, stacklevel=2)
        named = {name: np.frombuffer(values, np.float32).reshape(dims) for name, dims, values in outputs}
        return named if len(named) > 1 else named.popitem()[1]

    def simulate(
        self,
        data: Data | None = None,
        *,
        frames: int | None = None,
        stalls: bool = False,
        vcd: PathLike | None = None,
        cycles: range = range(10_000),
        progress: Progress = True,
    ) -> dict[str, Any]:
        """Simulates the circuit on `data`, or else on the test set, and returns the report's `simulation` section.

        It raises CheckFailedError on any mismatch. `vcd` names a file for a waveform of `cycles`.
        """
        with tempfile.TemporaryDirectory() as scratch:
            if data is not None and not isinstance(data, str | os.PathLike):
                named: dict[str, Any] = arrays(data)
                data = Path(scratch, "data.npz")
                np.savez(data, **named)
            waveform = None if vcd is None else (os.fspath(vcd), cycles.start, cycles.stop)
            _native.simulate(self.folder, None if data is None else os.fspath(data), frames, stalls, waveform, progress)
        return dict(self.report["simulation"])

    def __repr__(self) -> str:
        return f"systole.Build({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles apart from the notebook's.
        page = html.escape((self.folder / "report.html").read_text(encoding="utf-8"))
        return f'<iframe srcdoc="{page}" sandbox style="width: 100%; height: 45em; border: 0"></iframe>'


def plan(source: Source, *, settings: Mapping[str, Any] | None = None, **hardware: Any) -> Plan:
    """The design's rate and estimated resources, with no data and no training. The arguments are those of `build`."""
    text, table = _native.plan(request(source, None, None, settings, hardware))
    result = Plan(json.loads(text))
    result.table = table
    return result


def build(
    source: Source,
    data: Data | None = None,
    output: PathLike | None = None,
    *,
    test: Data | None = None,
    frames: int | None = None,
    hardware_from: Build | PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = True,
    **hardware: Any,
) -> Build:
    """The whole job: training or import, fixed point, hardware, simulation and the report.

    `data` trains or calibrates, and `test` tests. With no `output`, the folder lasts as long as the result.
    `frames` is how many test frames to simulate. `settings` sets any key of the spec, as in {"training.epochs": 5},
    and further arguments set those of its `hardware` section, as in target="ecp5-25k".
    `hardware_from` is a loadable design, for which these weights are to be made.
    """
    old = None if hardware_from is None else hardware_from.folder if isinstance(hardware_from, Build) else Path(hardware_from)
    if old and hardware:
        raise InputError(f"with hardware_from, that build's hardware settings hold; remove {', '.join(hardware)}")
    scratch = None
    if output is None:
        scratch = tempfile.TemporaryDirectory(prefix="systole-")
        output = scratch.name
    _native.build(request(source, data, test, settings, hardware), Path(output), old, frames, progress)
    result = Build(output)
    result._scratch = scratch
    return result


def tune(
    source: PathLike | Mapping[str, Any],
    data: Data | None = None,
    output: PathLike = "tuned.yaml",
    *,
    max_loss: float = 0.5,
    test: Data | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: Progress = True,
    **hardware: Any,
) -> Path:
    """Writes the spec of the fastest design that loses at most `max_loss` points of accuracy, and returns its path.

    The other arguments are those of `build`. The spec holds no arrays, so give `build` the same ones.
    """
    _native.tune(request(source, data, test, settings, hardware), max_loss, Path(output), progress)
    return Path(output)


def predict(build: Build | PathLike, data: Data, **options: Any) -> Any:
    """`Build.predict`, for a build or its folder."""
    return (build if isinstance(build, Build) else Build(build)).predict(data, **options)


def simulate(build: Build | PathLike, data: Data | None = None, **options: Any) -> dict[str, Any]:
    """`Build.simulate`, for a build or its folder."""
    return (build if isinstance(build, Build) else Build(build)).simulate(data, **options)
