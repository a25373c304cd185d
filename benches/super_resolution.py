#!/usr/bin/env python3
"""Trains networks/super_resolution.yaml, and prints a Markdown table.

    super_resolution.py quality    its simulated hardware beside bicubic, on held-out photographs; needs scikit-image
    super_resolution.py speed      its training beside PyTorch's, in each of PyTorch's modes; needs torch
    super_resolution.py cost       the same on one thread and in processor time, which a busy machine disturbs less

SYSTOLE names a binary to use in place of the checkout's.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from commands import ROOT, run
from numpy.typing import NDArray

SPEC = ROOT / "benches/networks/super_resolution.yaml"
SIDE, BATCH = 32, 32
# Of scikit-image's sample data.
TRAINING = ["brick", "coins", "grass", "gravel", "hubble_deep_field", "immunohistochemistry", "page", "rocket", "stereo_motorcycle"]
HELD_OUT = ["astronaut", "camera", "chelsea", "coffee"]
Image = NDArray[Any]


def resized(image: Image, factor: float) -> Image:
    from PIL import Image as pillow

    size = [int(factor * side) for side in image.shape[::-1]]
    return np.asarray(pillow.fromarray(image).resize((size[0], size[1]), pillow.Resampling.BICUBIC))


def photograph(name: str) -> Image:
    """In grey, and cut to whole tiles."""
    from PIL import Image as pillow
    from skimage import data

    pixels = getattr(data, name)()
    grey = np.asarray(pillow.fromarray(pixels[0] if isinstance(pixels, tuple) else pixels).convert("L"))
    return grey[: len(grey) - len(grey) % (2 * SIDE), : grey.shape[1] - grey.shape[1] % (2 * SIDE)]


def tiles(image: Image, side: int) -> Image:
    return np.lib.stride_tricks.sliding_window_view(image, (side, side))[::side, ::side].reshape(-1, side, side)


def psnr(found: Image, wanted: Image) -> float:
    return float(10 * np.log10(255**2 / np.mean((np.clip(found, 0, 255).round().astype(float) - wanted) ** 2)))


def quality() -> None:
    upright = [photograph(name) for name in TRAINING]
    turned = [np.ascontiguousarray(np.rot90(side, turns)) for it in upright for side in (it, it.T) for turns in range(4)]
    held = [photograph(name) for name in HELD_OUT]
    for name, images in [("train", turned), ("test", held)]:
        small = np.concatenate([tiles(resized(image, 0.5), SIDE) for image in images])
        np.savez(name, x=small, y=np.concatenate([tiles(image, 2 * SIDE) for image in images]))
    cost = run(f"build {SPEC} --data train.npz --test test.npz --frames {len(small)} -o out")
    run("predict out --float --data test.npz -o float.npy")
    report = json.loads(Path("out/report.json").read_text())
    assert (report["simulation"]["frames"], report["simulation"]["mismatches"]) == (len(small), 0)
    hardware = (np.load("out/vectors.npz")["outputs"] - report["output"]["zero_point"]) * report["output"]["scale"]
    ends = np.cumsum([image.size // (2 * SIDE) ** 2 for image in held])
    outputs = [np.split(values[..., 0], ends) for values in (np.load("float.npy"), hardware)]
    print("| Photograph | Bicubic, dB | Float, dB | Simulated hardware, dB |\n|---|---|---|---|")
    rows = []
    for name, image, *ours in zip(HELD_OUT, held, *outputs):
        # Bicubic sees the whole photograph, and the network only a tile at a time.
        bicubic = tiles(resized(resized(image, 0.5), 2), 2 * SIDE)
        rows.append([psnr(found, tiles(image, 2 * SIDE)) for found in (bicubic, *ours)])
        print(f"| `{name}` |", " | ".join(f"{value:.2f}" for value in rows[-1]), "|")
    print("| Mean |", " | ".join(f"{value:.2f}" for value in np.mean(rows, 0)), "|")
    frames, design = report["data"]["train_frames"], report["hardware"]
    print(f"\n{frames} training tiles and {len(small)} held out; the build took {cost.cpu_seconds:.0f} s of processor time.")
    print(f"{design['cycles_per_frame']} cycles a tile on {design['multipliers']} multipliers; grown: {report['fidelity']['grown']}")
    if any(by_hardware <= bicubic for bicubic, _, by_hardware in rows):
        sys.exit("the hardware does not beat bicubic on every photograph")


def speed(by_processor: bool) -> None:
    sys.path.append(str(ROOT / "benches/peers"))
    import enlarger

    random, threads = np.random.default_rng(0), 1 if by_processor else len(os.sched_getaffinity(0))
    small = random.integers(0, 256, (100 * BATCH, SIDE, SIDE), np.uint8)
    np.savez("train", x=small, y=small.repeat(2, 1).repeat(2, 2) ^ random.integers(0, 32, (1, 2 * SIDE, 2 * SIDE), np.uint8))
    rates = []
    for seed in range(3):
        train = f"train {SPEC} --data train.npz --set training.seed={seed} --threads {threads} -o out --set training.epochs="
        short = run(f"{train}3")
        report = json.loads(Path("out/report.json").read_text())
        rates.append(report["training"]["images_per_second"])
        if by_processor:
            # Ten further epochs, with their validation and their test.
            rates[-1] = 10 * 0.9 * report["data"]["train_frames"] / (run(f"{train}13").cpu_seconds - short.cpu_seconds)
    print(f"| Batch {BATCH}, {threads} threads | Tiles a second | Systole's lead |\n|---|---|---|\n| Systole | {max(rates):,.0f} | |")
    for mode in enlarger.MODES:
        rate = enlarger.tiles_per_second(mode, BATCH, SIDE, threads, time.process_time if by_processor else time.perf_counter)
        print(f"| PyTorch, {mode} | {rate:,.0f} | {max(rates) / rate:.2f}x |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] not in (["quality"], ["speed"], ["cost"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        quality() if sys.argv[1] == "quality" else speed(sys.argv[1] == "cost")
