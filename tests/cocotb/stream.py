"""Drives a design's top level with cocotbext-axi, under random pauses on both ports.

Run as `python stream.py BUILD_DIR NAME`. It replays the frames of the design's own test bench, and takes their sizes
from its C header. Video goes as a packet for each line, with `tuser` on a frame's first beat.
"""

import os
import random
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotb_tools.runner import get_results, get_runner
from cocotbext.axi import AxiStreamBus, AxiStreamFrame, AxiStreamSink, AxiStreamSource


@dataclass
class Packet:
    data: bytes
    # By byte, on a video port.
    user: list[int] | None


def packets(dut: Any, port: str, side: str) -> list[Packet]:
    stem = os.environ["VECTORS"]
    sizes = {name: int(value) for name, value in re.findall(rf"_{port.upper()}_(\w+) (\d+)\n", Path(f"{stem}.h").read_text())}
    data = b"".join(bytes.fromhex(beat)[::-1] for beat in Path(f"{stem}_{side}.hex").read_text().split())
    frame, is_video = sizes["PADDED_BYTES"], hasattr(dut, f"{port}_tuser")
    step = frame // sizes["HEIGHT"] if is_video else frame
    size = sizes["FRAME_BYTES"] if hasattr(dut, f"{port}_tkeep") else step
    return [
        Packet(data[start : start + size], [int((start + at) % frame < sizes["BEAT_BYTES"]) for at in range(size)] if is_video else None)
        for start in range(0, len(data), step)
    ]


def pauses(seed: int) -> Iterator[bool]:
    chance = random.Random(seed)
    while True:
        yield from [chance.random() < 0.5] * chance.randint(1, 12)


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def frames_pass_under_pauses(dut: Any) -> None:
    Clock(dut.aclk, 10, "ns").start()
    dut.aresetn.value = 0
    for port in ["s_axis_tvalid", "w_axis_tvalid"]:
        if hasattr(dut, port):
            getattr(dut, port).value = 0
    await ClockCycles(dut.aclk, 16)
    dut.aresetn.value = 1
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.aclk)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.aclk)
    source.set_pause_generator(pauses(1))
    sink.set_pause_generator(pauses(2))

    if hasattr(dut, "w_axis_tdata"):
        loader = AxiStreamSource(AxiStreamBus.from_prefix(dut, "w_axis"), dut.aclk)
        loader.set_pause_generator(pauses(3))
        await loader.send((Path(os.environ["VECTORS"]).parents[1] / "weights.bin").read_bytes())
    inputs = packets(dut, "s_axis", "inputs")
    if inputs[-1].user is not None and not any(inputs[-1].user):
        cocotb.log.info("The source joins in mid-frame")
        inputs.insert(0, inputs[-1])
    for packet in inputs:
        await source.send(AxiStreamFrame(packet.data, tuser=packet.user))
    for packet in packets(dut, "m_axis", "outputs"):
        received = await sink.recv()
        received.normalize()
        assert bytes(received.tdata) == packet.data
        assert packet.user is None or received.tuser == packet.user
    await ClockCycles(dut.aclk, 100)
    assert sink.empty()


def main(folder: Path, name: str) -> None:
    runner, top, rtl = get_runner("icarus"), f"{name}_top", folder / "rtl"
    runner.build(sources=sorted(rtl.glob("*.v")), hdl_toplevel=top, build_dir=folder / "cocotb", timescale=("1ns", "1ps"))
    vectors = {"VECTORS": str(folder / "integration" / name)}
    results = runner.test(test_module=Path(__file__).stem, hdl_toplevel=top, test_dir=rtl, extra_env=vectors)
    sys.exit(get_results(results) != (1, 0))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
