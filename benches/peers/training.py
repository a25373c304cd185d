"""Trains one of Systole's architectures in PyTorch with Systole's recipe, and prints one JSON line.

    training.py speed NETWORK.json {torch|torch-bf16|torch-compile} [--threads N]
    training.py accuracy NETWORK.json DATA.npz [--epochs N] [--seed N] [--threads N]

NETWORK.json is a serialised `sw::architecture::Architecture`: a chain of conv, max-pool, ReLU and dense layers.
DATA.npz holds x_train, y_train, x_test and y_test, with channels last.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

BATCH = 86
Json = dict[str, Any]


def sliding(window: Json) -> dict[str, Any]:
    axes = (window["rows"], window["columns"])
    if any(axis["padding"][0] != axis["padding"][1] for axis in axes):
        raise ValueError("PyTorch would pay for uneven padding with a layer of its own")
    return {
        "kernel_size": tuple(axis["size"] for axis in axes),
        "stride": tuple(axis["stride"] for axis in axes),
        "padding": tuple(axis["padding"][0] for axis in axes),
    }


def build(architecture: Json) -> nn.Module:
    layers: list[nn.Module] = []
    shape = architecture["inputs"][0]["shape"]
    for node in architecture["nodes"]:
        outputs = node["shape"]["channels"]
        match node["op"]:
            case {"Weighted": {"window": None}}:
                layers += [nn.Flatten(), nn.Linear(shape["height"] * shape["width"] * shape["channels"], outputs)]
            case {"Weighted": conv}:
                layers.append(nn.Conv2d(shape["channels"], outputs, groups=conv["groups"], **sliding(conv["window"])))
            case {"Frozen": {"MaxPool": pool}}:
                layers.append(nn.MaxPool2d(**sliding(pool["window"])))
            case {"Frozen": {"Activation": "Relu"}}:
                layers.append(nn.ReLU(inplace=True))
            case other:
                raise ValueError(f"no PyTorch layer for {other}")
        shape = node["shape"]
    network = nn.Sequential(*layers)
    for weights in network.parameters():
        if weights.dim() > 1:
            nn.init.xavier_uniform_(weights)
        else:
            nn.init.zeros_(weights)
        if weights.dim() == 4:
            weights.data = weights.data.to(memory_format=torch.channels_last)
    return network


def trainer(network: nn.Module, mode: str) -> tuple[Callable[[Tensor, Tensor], None], torch.optim.Optimizer]:
    optimiser = torch.optim.RMSprop(network.parameters(), lr=1e-3, alpha=0.9, eps=1e-7)
    forward = torch.compile(network) if mode == "torch-compile" else network

    def step(x: Tensor, y: Tensor) -> None:
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=mode == "torch-bf16"):
            loss = nn.functional.cross_entropy(forward(x), y)
        torch.autograd.backward(loss)
        optimiser.step()

    return step, optimiser


def images_per_second(architecture: Json, mode: str) -> float:
    """The best of three rounds of a second, on one batch that is already in memory."""
    step, _ = trainer(build(architecture), mode)
    shape = architecture["inputs"][0]["shape"]
    x = torch.rand(BATCH, shape["height"], shape["width"], shape["channels"]).permute(0, 3, 1, 2)
    y = torch.randint(architecture["nodes"][-1]["shape"]["channels"], (BATCH,))
    step(x, y)
    best = 0.0
    for _ in range(3):
        steps, start = 0, time.perf_counter()
        while time.perf_counter() - start < 1.0:
            step(x, y)
            steps += 1
        best = max(best, BATCH * steps / (time.perf_counter() - start))
    return best


def final_accuracy(architecture: Json, path: Path, epochs: int) -> float:
    data = np.load(path)
    x, x_test = (torch.from_numpy(data[key]).float().permute(0, 3, 1, 2) for key in ("x_train", "x_test"))
    y, y_test = (torch.from_numpy(data[key].astype(np.int64)) for key in ("y_train", "y_test"))
    scale = 2.0 ** -round(float(x.square().mean().sqrt().log2()))
    x, x_test = x * scale, x_test * scale
    network = build(architecture)
    step, optimiser = trainer(network, "torch")
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, "max", factor=0.5, patience=2, threshold=0)

    def accuracy(frames: Tensor, labels: Tensor) -> float:
        with torch.no_grad():
            scores = torch.cat([network(batch) for batch in frames.split(256)])
        return float((scores.argmax(1) == labels).float().mean())

    order = torch.randperm(len(y))
    held, kept = order[: len(y) // 10], order[len(y) // 10 :]
    for _ in range(epochs):
        for batch in kept[torch.randperm(len(kept))].split(BATCH):
            step(x[batch], y[batch])
        plateau.step(accuracy(x[held], y[held]))
    return accuracy(x_test, y_test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "accuracy"])
    parser.add_argument("network", type=Path)
    parser.add_argument("mode_or_data")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(args.seed)
    architecture = json.loads(args.network.read_text())
    if args.measure == "speed":
        print(json.dumps({"images_per_second": images_per_second(architecture, args.mode_or_data)}))
    else:
        print(json.dumps({"accuracy": final_accuracy(architecture, Path(args.mode_or_data), args.epochs)}))


if __name__ == "__main__":
    main()
