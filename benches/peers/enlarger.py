"""networks/super_resolution.yaml in PyTorch."""

import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

MODES = ["f32", "bf16", "bf16, compiled", "f32, compiled"]


def tiles_per_second(mode: str, batch: int, side: int, threads: int, clock: Callable[[], float] = time.perf_counter) -> float:
    """The best of three rounds of a second, on one batch that is already in memory, with its channels last."""
    torch.set_num_threads(threads)
    layers = [nn.Conv2d(1, 32, 5, padding=2), nn.ReLU(True), nn.Conv2d(32, 16, 3, padding=1), nn.ReLU(True)]
    network = nn.Sequential(*layers, nn.Conv2d(16, 4, 3, padding=1), nn.PixelShuffle(2)).to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(network.parameters(), 0.002, eps=1e-7, fused=True)
    x, y = (torch.rand(batch, size, size, 1).permute(0, 3, 1, 2) for size in (side, 2 * side))

    def loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled="bf16" in mode):
            return nn.functional.mse_loss(network(x) + nn.functional.interpolate(x, scale_factor=2), y)

    forward = torch.compile(loss) if "compiled" in mode else loss

    def rate(seconds: float) -> float:
        steps, start = 0, clock()
        while clock() - start < seconds:
            optimiser.zero_grad()
            torch.autograd.backward(forward(x, y))
            optimiser.step()
            steps += 1
        return batch * steps / (clock() - start)

    rate(0.1)
    return max(rate(1.0) for _ in range(3))
