#!/usr/bin/env python3
"""Measures perceptrons with a result in every clock, beside alkaid on the same integer networks.

    python3 benches/hardware/unrolled.py [--route] [--xilinx]

Needs what run.py does, and alkaid. Routing every cutoff of the peer takes about an hour.
"""

import argparse
import json
import shutil
import subprocess
import sys
from typing import Any

import numpy as np
from builds import SHARED, WORK, Build
from run import row

# Sizes, bits and the share of zeros. The first is the peer script's own default.
NETWORKS = [("16,32,32,5", 4, 0.5), ("12,24,12,4", 8, 0.3), ("32,32,10", 3, 0.8), ("16,24,16,5", 6, 0.7), ("24,16,8", 5, 0.0)]
CUTOFFS = [1, 2, 3, 5, 8, 12]
TARGET = "ecp5-25k"


def peer(name: str, network: tuple[str, int, float], cutoff: int, *options: str) -> dict[str, Any]:
    shutil.rmtree(WORK / name / f"alkaid_{cutoff}", ignore_errors=True)
    shape = [f"--{key}={value}" for key, value in zip(("sizes", "bits", "zeros"), network)]
    command = [sys.executable, SHARED / "peers/unrolled.py", WORK / name, *shape, f"--cutoff={cutoff}", *options]
    return dict(json.loads(subprocess.check_output([str(word) for word in command])))


def logic_cells(cells: dict[str, int]) -> int:
    return cells.get("LUT4", 0) + 2 * cells.get("CCU2C", 0)


def luts(cells: dict[str, int]) -> int:
    return sum(count for kind, count in cells.items() if kind.startswith(("LUT", "INV")))


def built(name: str, target: str, *options: object) -> Build:
    """Exits unless every frame gives the exact outputs in Verilator, one in each clock."""
    data = WORK / name / "mlp.npz"
    build = Build(f"{name}_{target}", WORK / name / "mlp.onnx", "--data", data, "--target", target, *options)
    frames = np.load(data)
    codes, timing = build.design.stream(build.design.input.quantise(frames["x"]))
    if timing["cycles_per_frame"] != 1 or not np.array_equal(build.design.output.real(codes).squeeze(), frames["expected"]):
        sys.exit(f"{build.name} is not exact in every clock")
    return build


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--route", action="store_true")
    parser.add_argument("--xilinx", action="store_true")
    args = parser.parse_args()
    row("Sizes, bits, zeros", "Logic cells", "alkaid's", "Ratio", "Latency, ns", "alkaid's", "Xilinx LUTs", "alkaid's")
    for number, network in enumerate(NETWORKS):
        name, route = f"mlp{number}", ["--route", TARGET] * args.route
        others = [peer(name, network, cutoff, *route) for cutoff in CUTOFFS[: None if args.route else 1]]
        build = built(name, TARGET, "--latency-ns", 150, "--fps", 100e6)
        cells, fewest = build.ecp5_logic_cells(), min(logic_cells(other["cells"]) for other in others)
        latencies, xilinx = ["", ""], ["", ""]
        if args.route:
            own = 1e3 * build.hardware["latency_cycles"] / build.design.route(TARGET)
            latencies = [f"{own:.0f}", f"{min(other['latency_ns'] for other in others):.0f}"]
        if args.xilinx:
            own_cells = built(name, "xc7z020", "--fps", 100e6).design.area("synth_xilinx -flatten -noiopad")
            xilinx = [f"{luts(it):,}" for it in (own_cells, peer(name, network, 1, "--xilinx")["cells"])]
        row(", ".join(map(str, network)), cells, fewest, f"{cells / fewest:.2f}", *latencies, *xilinx)


if __name__ == "__main__":
    main()
