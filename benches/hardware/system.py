"""Measures designs in a system, and prints the figures of docs/video.md and docs/loadable.md.

    python3 benches/hardware/system.py [PART ...]

Needs ../shared, numpy, onnx, verilator, yosys and nextpnr. All parts take about a quarter of an hour.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from builds import SHARED, WORK, Build, binary, systole
from numpy.typing import NDArray
from run import main

NOISE = 25
DENOISER = """
input: {height: 32, width: 32}
data: {train: patches.npz}
layers:
  - conv: {filters: 8, kernel: 3, padding: same, activation: relu}
  - conv: {filters: 4, kernel: 3, padding: same, activation: relu}
  - conv: {filters: 1, kernel: 3, padding: same}
training: {loss: mean_squared_error, epochs: 30, batch_size: 8, learning_rate: 0.004}
"""


def bench_in_verilator(build: Build, *plusargs: str) -> str:
    """What the build's own test bench prints."""
    stem = f"../integration/{build.report['top'].removesuffix('_top')}"
    compiler = ["verilator", "--binary", "-O3", "--Mdir", "../obj_dir", "-o", "bench", "-f", f"{stem}.f", f"{stem}_bench.v"]
    for command in [compiler, ["../obj_dir/bench", *plusargs]]:
        done = subprocess.run(command, cwd=build.folder / "rtl", capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
    return done.stdout.splitlines()[0]


def routed(build: Build) -> str:
    found, hardware = build.synthesise(), build.hardware
    return (
        f"{hardware['cycles_per_frame']:,} cycles, {hardware['frames_per_second']:.1f} frames/s at {hardware['clock_mhz']} MHz; "
        f"routes at {found['fmax_mhz']:.1f} MHz in {len(found['runs'])} run(s); {found['resources']}, "
        f"{found['cells'].get('SB_SPRAM256KA', 0)} SPRAM"
    )


def psnr(images: NDArray[Any], clean: NDArray[Any]) -> str:
    error = images.reshape(clean.shape).astype(np.float64) - clean
    return f"{10 * np.log10(255**2 / np.mean(error**2)):.1f} dB"


def video() -> None:
    """Trains on 400 CIFAR-10 images in grey, and tests on the other 600, tiled into two frames of 640x480."""
    clean = np.load(SHARED / "data/cifar10.npz")["x"].mean(axis=3, keepdims=True).round()
    noisy = (clean + np.random.default_rng(0).normal(0, NOISE, clean.shape)).round().clip(0, 255).astype(np.uint8)
    np.savez(WORK / "patches.npz", x=noisy[:400], y=clean[:400].astype(np.float32))
    frames, wanted = (it[400:].reshape(2, 15, 20, 32, 32).swapaxes(2, 3).reshape(2, 480, 640, 1) for it in (noisy, clean))
    np.savez(WORK / "vga.npz", x=frames)
    (WORK / "patches.yaml").write_text(DENOISER)
    systole("train", WORK / "patches.yaml", "-o", WORK / "patches")
    model = onnx.load(WORK / "patches/model.onnx")
    for node in [node for node in model.graph.node if node.op_type == "Reshape"]:
        dims = next(tensor for tensor in model.graph.initializer if tensor.name == node.input[1])
        # These move the one channel between the first and the last axis, and hold a patch's size.
        resized = onnx.numpy_helper.to_array(dims).copy()
        resized[resized == 32] = [480, 640]
        dims.CopyFrom(onnx.numpy_helper.from_array(resized, dims.name))
    onnx.save(model, WORK / "denoiser.onnx")
    spec = "model: denoiser.onnx\ninput: {size: [480, 640]}\ndata: {train: vga.npz}\n"
    build = Build("denoiser", spec + "hardware: {target: ecp5-25k, video_timing: 640x480@60, output: pixels}\n")
    print(f"PSNR {psnr(frames, wanted)} in, {psnr(np.load(build.folder / 'vectors.npz')['outputs'], wanted)} out")
    print(f"Verilator, in VGA timing: {bench_in_verilator(build, '+steady')}", flush=True)
    print(routed(build))


def loadable() -> None:
    spec = SHARED / "specs/small.yaml"
    first = Build("loadable", spec, "--set", "hardware.weights=loadable")
    cycles = first.judged_cycles()
    rate = f"hardware.fps={first.hardware['clock_mhz'] * 1e6 / (cycles + 0.5)}"
    fixed = [Build("fixed", spec), Build("fixed_at_its_rate", spec, "--set", rate)]
    for build in [first, *fixed]:
        print(f"{build.name}: {build.hardware['cycles_per_frame']:,} cycles, {build.ecp5_logic_cells():,} logic cells", flush=True)
    for seed in [1, 2, 3]:
        other = Build(f"retrained_{seed}", spec, "--hardware-from", first.folder, "--set", f"training.seed={seed}")
        systole("sim", other.folder)
        vectors = np.load(other.folder / "vectors.npz")
        first.design.load((other.folder / "weights.bin").read_bytes())
        scores, _ = first.design.stream(vectors["inputs"])
        accuracy = np.mean(scores.argmax(axis=1) == vectors["labels"])
        wrong = np.count_nonzero((scores != vectors["outputs"]).any(axis=1))
        print(f"seed {seed}: float {other.report['accuracy']['float']:.2%}, first design in Verilator {accuracy:.2%}, {wrong} mismatches")
    print(f"{first.report['weights']['bytes']:,} bytes. Reloading under stalls: {bench_in_verilator(first)}")


def on_ice40(name: str, *options: object) -> None:
    entry = next(entry for entry in json.loads((SHARED / "models/manifest.json").read_text()) if entry["name"] == name)
    path = SHARED / f"models/{name}.onnx"
    settings = ["hardware.weights=loadable", "precision.weights=8", "precision.activations=8"]
    data = np.load(SHARED / entry["data"])
    np.savez(WORK / f"{name}.npz", x=data["x"].reshape(-1, *entry["input_shape"][1:]), y=data["y"])
    units = ["--input-scale", entry["scale"], "--input-offset", entry["offset"]]
    options = ("--data", WORK / f"{name}.npz", *units, "--target", "ice40-up5k", *options, *(f"--set={it}" for it in settings))
    trial = [binary(), "build", path, "-o", WORK / name, "--frames", 0, *options]
    if (done := subprocess.run([str(word) for word in trial], capture_output=True, text=True, check=False)).returncode:
        print(done.stderr.splitlines()[-1])
        return
    build = Build(name, path, *options)
    build.judged_cycles()
    print(f"{build.report['accuracy']}; {routed(build)}")


PARTS: dict[str, Callable[[], None]] = {
    "video": video,
    "loadable": loadable,
    "lenet": lambda: on_ice40("mnist_lenet_poolfirst", "--fps", 200),
    "dscnn": lambda: on_ice40("mlperf_dscnn"),
}


if __name__ == "__main__":
    main(PARTS, __doc__)
