"""stream_case.py JUDGE_FOLDER BUILD CASE: streams a case's test frames through a build's Verilog in Verilator.

Prints the largest RMS error of an output channel, as a share of its deviation.
"""

import importlib
import sys
from pathlib import Path
from typing import Any

import numpy as np


def in_stream_order(values: Any, port: Any) -> Any:
    """The cases have their channels first, but for the sequences."""
    return np.moveaxis(values, 1 if values.shape[1] == port.shape[-1] else -1, -1).reshape(len(values), *port.shape)


def main() -> None:
    judge_folder, build, case = sys.argv[1:]
    sys.path.append(judge_folder)
    design = importlib.import_module("judge").Design(Path(build))
    inputs, outputs = (np.load(f"{case}_{kind}.npz").values() for kind in ("test", "expected"))
    codes = [port.quantise(in_stream_order(x, port)) for port, x in zip(design.inputs, inputs, strict=True)]
    shares = []
    for port, found, expected in zip(design.outputs, design.stream_all(codes, stall_percent=20)[0], outputs, strict=True):
        wanted = in_stream_order(expected, port).reshape(-1, port.shape[-1])
        errors = port.real(found).reshape(wanted.shape) - wanted
        shares += list(np.sqrt(np.mean(errors**2, axis=0)) / wanted.std(axis=0))
    print(max(shares))


if __name__ == "__main__":
    main()
