#!/usr/bin/env python3
"""Times `predict` from the installed Python package and from Rust, in turns, and prints a Markdown table."""

import os
import subprocess
import time

import numpy as np
import systole
from commands import ROOT

ROUNDS = 40
LIBRARY = ["cargo", "run", "-q", "--release", "-p", "python", "--features", "module", "--example", "library", "--"]


def best_seconds(build: systole.Build, count: int) -> list[float]:
    """Wall time from Rust and from Python, and then processor time."""
    frames, rounds = (np.arange(count * 28 * 28) * 37 % 251).astype(np.uint8).reshape(count, 28, 28), []
    command = [*LIBRARY, str(build.folder), str(count)]
    environment = os.environ | {"PYO3_BUILD_EXTENSION_MODULE": "1"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as rust:
        assert rust.stdin and rust.stdout
        # Linux's clock for another process's processor time.
        clock = ~rust.pid << 3 | 2
        for _ in range(ROUNDS):
            before = time.clock_gettime(clock)
            print(file=rust.stdin, flush=True)
            wall, start, own = float(rust.stdout.readline()), time.perf_counter(), time.process_time()
            build.predict(frames)
            rounds.append((wall, time.perf_counter() - start, time.clock_gettime(clock) - before, time.process_time() - own))
    return list(np.min(rounds, 0))


def main() -> None:
    data = np.random.default_rng(0).integers(0, 256, (256, 28, 28), np.uint8), np.arange(256) % 8
    settings = {"training.epochs": 1, "precision": {"input": 8, "weights": 8, "activations": 8}}
    print("| Network | Frames | Wall ms, Rust | Python | Processor ms, Rust | Python |\n|---|---|---|---|---|---|")
    for name, last in [("small", "layers[6]"), ("dense", "layers[2]")]:
        spec = ROOT / f"benches/networks/{name}.yaml"
        build = systole.build(spec, data, frames=0, settings=settings | {f"{last}.dense.units": 8}, progress=False)
        for count in [1, 10_000]:
            print(f"| `{name}` | {count:,} |", *(f"{1e3 * it:.2f} |" for it in best_seconds(build, count)), flush=True)


if __name__ == "__main__":
    main()
