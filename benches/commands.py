#!/usr/bin/env python3
"""Times every command on an input and on one ten times larger, and prints a Markdown table.

    benches/commands.py [WORD ...]      only the rows whose names hold one of the words

Needs numpy, GNU time, and Yosys for the last row. SYSTOLE names a binary to use in place of the checkout's.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
SYSTOLE = Path(os.environ.get("SYSTOLE", ROOT / "target/release/systole")).resolve()
RANDOM = np.random.default_rng(0)
CLASSES = 5


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    megabytes: float


def run(line: str) -> Cost:
    """GNU time measures the memory, since a child of this process would start from this process's own."""
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%U %S %M", SYSTOLE, *line.split()], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"systole {line}\n{done.stderr}")
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return Cost(time.perf_counter() - start, user + system, kilobytes / 1024)


def frames(count: int, form: str = "npz", height: int = 21) -> str:
    """Noise, with one bright row that gives the class."""
    labels = np.arange(count) % CLASSES
    values = RANDOM.integers(0, 128, (count, height, 19, 2), np.uint8)
    values[np.arange(count), 3 * labels] += 100
    name = f"frames_{count}_{height}.{form}"
    if form == "npz":
        np.savez(name, x=values, y=labels)
    else:
        header = ",".join(["label", *(f"p{index}" for index in range(values[0].size))])
        np.savetxt(name, np.c_[labels, values.reshape(count, -1)], "%d", ",", header=header, comments="")
    return name


def spec(count: int = 200, convs: int = 2, units: int = 23, height: int = 21, epochs: int = 1) -> str:
    name = f"net_{count}_{convs}_{units}_{height}_{epochs}.yaml"
    conv = "  - conv: {filters: 7, kernel: 3, padding: same, activation: relu}\n"
    Path(name).write_text(
        f"input: {{height: {height}, width: 19, channels: 2}}\ndata: {{train: {frames(count, height=height)}}}\n"
        f"layers:\n{conv * convs}  - max_pool: {{size: 2}}\n  - dense: {{units: {units}, activation: relu}}\n"
        f"  - dense: {{units: {CLASSES}}}\ntraining: {{epochs: {epochs}}}\n"
    )
    return name


def built(source: str, options: str = "") -> str:
    folder = tempfile.mkdtemp(dir=".")
    run(f"build {source} -o {folder} --frames 0 {options}")
    return folder


def pulse(points: int) -> str:
    milliseconds = np.linspace(0, 500, points)
    lit = 1 - np.exp(-np.clip(milliseconds - 50, 0, 150) / 7)
    nanoamperes = 40 * lit * np.exp(-np.clip(milliseconds - 200, 0, None) / 33) + RANDOM.normal(2, 0.4, points)
    np.savetxt("pulse.csv", np.c_[milliseconds, nanoamperes], "%.5f", ",", header="time (ms),current (nA)", comments="")
    return "pulse.csv"


def rebuilt(source: str) -> str:
    return f"build {source} -o {built(source)} --frames 0"


# Each row prepares its input at a scale of 1 or 10, and gives the command to time.
ROWS: dict[str, Callable[[int], str]] = {
    "plan: 2 convs": lambda n: f"plan {spec(convs=2 * n)}",
    "plan: 15,000 weights": lambda n: f"plan {spec(units=23 * n)} --target ecp5-85k",
    "plan: 50 multipliers": lambda n: f"plan {spec()} --multipliers {50 * n}",
    "train: 2,000 frames": lambda n: f"train {spec(2000 * n, epochs=3)} -o train_{n}",
    "train: 1,000 rows of CSV": lambda n: f"train {spec()} --data {frames(1000 * n, 'csv')} -o csv_{n}",
    "build: 2 convs": lambda n: f"build {spec(convs=2 * n)} -o convs_{n}",
    "build: 21 rows a frame": lambda n: f"build {spec(height=21 * n)} -o rows_{n}",
    "build: 15,000 weights in ONNX": lambda n: f"build {built(spec(units=23 * n))}/model.onnx --data {frames(200)} -o onnx_{n}",
    "build again: 2,000 frames": lambda n: rebuilt(spec(2000 * n)),
    "predict: 10,000 frames": lambda n: f"predict {built(spec())} --data {frames(10_000 * n)} -o out.npy",
    "sim: 500 frames": lambda n: f"sim {built(spec())} --data {frames(500 * n)} --frames {500 * n}",
    "sim: 500 cycles of waveform": lambda n: f"sim {built(spec())} --frames 2 --vcd out.vcd --cycles 0..{500 * n}",
    "sweep: 2 seeds": lambda n: f"sweep {spec()} --set precision.weights=6,8 --seeds {2 * n} -o sweep_{n}",
    "fit: 5,000 points": lambda n: f"fit {pulse(5000 * n)} -o fit_{n}",
    "data: 2,000 frames": lambda n: f"data {spec(2000 * n)} -o data_{n}",
    "synth: 4 multipliers": lambda n: f"synth {built(spec(units=5), f'--multipliers {4 * n}')} --no-route",
}


def main() -> None:
    if "SYSTOLE" not in os.environ:
        subprocess.run(["cargo", "build", "-q", "--release", "-p", "gen"], cwd=ROOT, check=True)
    print("| Command: small input | Wall s, small | large | CPU s, small | large | CPU ratio | Peak MB, small | large |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, prepare in ROWS.items():
            if any(word in name for word in sys.argv[1:] or [""]):
                small, large = (run(prepare(scale)) for scale in (1, 10))
                seconds = [small.wall_seconds, large.wall_seconds, small.cpu_seconds, large.cpu_seconds]
                ratio = large.cpu_seconds / max(small.cpu_seconds, 0.01)
                cells = [*(f"{value:.2f}" for value in seconds), f"{ratio:.1f}", f"{small.megabytes:.0f}", f"{large.megabytes:.0f}"]
                print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
