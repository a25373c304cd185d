"""Specs for the hardware benchmark, and their builds as the outside judge sees them."""

import functools
import json
import os
import random
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
WORK = ROOT / "target/hardware-bench"
sys.path.append(str(SHARED / "judge"))

import judge

FRAMES = 8


def motion_spec(convs: list[tuple[int, int]], hardware: str, epochs: int = 30, frames: int = 8000, bits: int = 8) -> str:
    """The reference networks' form: (kernel, filters) for each conv, with a max-pool after every second."""
    layers = "".join(
        f"  - conv: {{filters: {filters}, kernel: {kernel}, padding: same, activation: relu}}\n"
        + "  - max_pool: {size: 2}\n" * (index % 2)
        for index, (kernel, filters) in enumerate(convs)
    )
    return (
        f"input: {{height: 28, width: 28, channels: 1}}\ndata: {{motion: {{train: {frames}, test: {frames // 4}}}}}\n"
        f"layers:\n{layers}  - dense: {{units: 8}}\ntraining: {{epochs: {epochs}}}\n"
        f"precision: {{weights: {bits}, activations: {bits}}}\nhardware: {{{hardware}}}\n"
    )


def random_spec(seed: int, small: bool = False) -> tuple[str, int]:
    """A CNN of two to five convs with odd filter counts and mixed kernels, strides and padding, and a budget."""
    draw = random.Random(seed)
    side = draw.randint(12, 16) if small else draw.randint(16, 40)
    spec = f"input: {{height: {side}, width: {side}, channels: {draw.choice([1, 3])}}}\nlayers:\n"
    for index in range(draw.randint(2, 3 if small else 5)):
        kernel, stride = draw.choice([1, 3, 3, 3, 5]), draw.choice([1, 1, 1, 2]) if side >= 8 else 1
        padding = "same" if side < kernel + 4 else draw.choice(["same", "valid"])
        filters = 2 * draw.randint(2, 3 if small else 7 + 4 * index) + 1
        spec += f"  - conv: {{filters: {filters}, kernel: {kernel}, stride: {stride}, padding: {padding}, activation: relu}}\n"
        side = (side - (1 if padding == "same" else kernel)) // stride + 1
        if side >= 8 and (small or draw.random() < 1 / 3):
            spec += "  - max_pool: {size: 2}\n"
            side //= 2
    spec += "  - dense: {units: 8}\ndata: {motion: {train: 200, test: 40}}\ntraining: {epochs: 1}\n"
    return spec, draw.randint(24, 256)


@functools.cache
def binary() -> Path:
    if "SYSTOLE" in os.environ:
        return Path(os.environ["SYSTOLE"])
    subprocess.run(["cargo", "build", "-q", "--release", "-p", "gen"], cwd=ROOT, check=True)
    return ROOT / "target/release/systole"


def systole(*arguments: object) -> None:
    done = subprocess.run([binary(), *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)


class Build:
    """The build folder of a model file, or of a spec's text."""

    def __init__(self, name: str, source: str | Path, *options: object) -> None:
        self.name, self.folder = name, WORK / name
        WORK.mkdir(parents=True, exist_ok=True)
        path = source if isinstance(source, Path) else WORK / f"{name}.yaml"
        if isinstance(source, str):
            path.write_text(f"name: {name}\n{source}")
        systole("build", path, "-o", self.folder, "--frames", FRAMES, *options)
        self.design = judge.Design(self.folder)
        self.report: dict[str, Any] = self.design.report
        self.hardware: dict[str, Any] = self.report["hardware"]

    def judged_cycles(self) -> int:
        """Cycles a frame in Verilator, once the outputs have proved right there."""
        figures = judge.replay(self.design, self.folder, FRAMES)
        if figures["mismatches"]:
            sys.exit(f"{self.name}: Verilator disagrees with the reference")
        return round(float(figures["cycles_per_frame"]))

    def ecp5_logic_cells(self) -> int:
        cells = self.design.area()
        return int(cells.get("LUT4", 0) + 2 * cells.get("CCU2C", 0) + 6 * cells.get("TRELLIS_DPR16X4", 0))

    def synthesise(self, route: bool = True) -> dict[str, Any]:
        systole("synth", self.folder, *([] if route else ["--no-route"]))
        return dict(json.loads((self.folder / "report.json").read_text())["synthesis"])
