"""Measures each model of ../shared/zoo, and prints the table of docs/zoo.md.

    python3 benches/zoo/run.py [--no-chips] [WORD ...]      only the models whose names hold one of the words

Needs GNU time, ai-edge-litert, onnxruntime, qonnx and scikit-image. SYSTOLE names a binary to use in place of the checkout's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import OpResolverType
from models import MODELS, Array, Arrays, Model, litert

SYSTOLE = Path(os.environ.get("SYSTOLE", Path(__file__).resolve().parents[2] / "target/debug/systole")).resolve()
# By their block RAM, which is what these models run out of.
CHIPS = ["ice40-up5k", "ecp5-25k", "xc7a35t", "ecp5-45k", "ecp5-85k", "xc7z020"]
PLAN_SECONDS, BUILD_SECONDS, BUILD_MEGABYTES = 10, 60, 2000
CHANGED_PREDICTIONS, OUTPUT_ERROR = 3, 5


class Run(NamedTuple):
    failure: str
    seconds: float
    megabytes: float


def attempt(*arguments: object) -> Run:
    """The seconds are the processor's, over all threads."""
    command = ["time", "-f", "%U %S %M", SYSTOLE, *arguments]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return Run(done.stderr[done.stderr.find("error") :] if done.returncode else "", user + system, kilobytes / 1024)


def systole(*arguments: object) -> Run:
    run = attempt(*arguments)
    if run.failure:
        raise RuntimeError(run.failure)
    return run


def report() -> Any:
    return json.loads(Path("out/report.json").read_text())


def changed(found: Array, wanted: Array) -> float:
    """The percentage of predictions that name none of the classes with the highest wanted score."""
    return 100 * float(np.mean(np.take_along_axis(wanted, found.argmax(-1)[..., None], -1)[..., 0] < wanted.max(-1)))


def error(found: Array, wanted: Array, channels: int) -> float:
    """The worst channel's RMS error, as a percentage of its deviation, with the floors of docs/accuracy.md."""
    by_channel = (it if it.shape[-1] == channels else np.moveaxis(it.reshape(len(it), channels, -1), 1, -1) for it in (found, wanted))
    found, wanted = (it.reshape(-1, channels).astype(np.float64) for it in by_channel)
    deviations, is_probability = wanted.std(0), (wanted.min(0) >= 0) & (wanted.max(0) <= 1)
    deviations = np.maximum(deviations, np.where(is_probability, 0.02, 0.01 * np.median(deviations)))
    return 100 * float(np.max(np.sqrt(np.mean((found - wanted) ** 2, 0)) / deviations))


def check(model: Model, x: Arrays, wanted: Arrays) -> tuple[str, bool]:
    """How `predict` compares with the model's own runtime, and whether that is within the limits."""
    systole("predict", "out", "--data", "test.npz", "-o", "found.npz")
    found, ports, findings, holds = np.load("found.npz"), report().get("outputs") or [report()["output"]], [], True
    for at, (name, values) in enumerate(wanted.items()):
        ours = found[name].reshape(values.shape)
        if at in model.scores:
            findings.append(f"{changed(ours, values):.1f}% change")
            holds &= changed(ours, values) <= CHANGED_PREDICTIONS
        else:
            findings.append(f"{error(ours, values, ports[at]['shape'][-1]):.1f}% error")
            holds &= error(ours, values, ports[at]["shape"][-1]) <= OUTPUT_ERROR
    if model.path.suffix == ".tflite" and report()["data"]["calibration"] == "models_own":
        (frames,), (values,) = x.values(), wanted.values()
        (plain,) = litert(model.path, frames, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)[1].values()
        findings[0] += f" ({changed(plain, values):.1f}%)"
    return ", ".join(findings), holds


def measure(model: Model, chips: bool) -> bool:
    """Prints the model's row, and says whether it is within every limit."""
    inputs, outputs = model.run(model.frames(2 * model.tested))
    train, test, wanted = ({name: it[at::2] for name, it in side.items()} for side, at in [(inputs, 0), (inputs, 1), (outputs, 1)])
    for name, arrays in [("train", inputs if model.one_file else train), ("test", test)]:
        named: dict[str, Any] = arrays
        np.savez(name, **named)
    source = [model.path, *(["--input-size", ",".join(map(str, model.size))] if model.size else [])]
    build = ["build", *source, "--data", "train.npz", *([] if model.one_file else ["--test", "test.npz"]), "-o", "out", "--frames", 0]
    planned, built = systole("plan", *source), systole(*build)
    findings, holds = check(model, test, wanted)
    # A mismatch in any layer fails the command.
    systole("sim", "out", "--frames", 1)
    design, simulation = report()["hardware"], report()["simulation"]
    assert (simulation["frames"], simulation["mismatches"]) == (1, 0)
    chip = next((f"`{chip}`" for chip in CHIPS if not attempt(*build, "--target", chip).failure), "none") if chips else ""
    cells = [f"`{model.file}`", f"{planned.seconds:.1f}", f"{built.seconds:.1f}", f"{built.megabytes:.0f}", findings]
    cells += [f"{design['cycles_per_frame']:,}", f"{design['resources']['block_rams']:,}", chip]
    print("|", " | ".join(cells), "|", flush=True)
    return holds and planned.seconds <= PLAN_SECONDS and built.seconds <= BUILD_SECONDS and built.megabytes <= BUILD_MEGABYTES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--no-chips", action="store_true", help="skip the search for the smallest chip")
    parser.add_argument("words", nargs="*", default=[""])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    print("| Model | Plan, s | Build, s | Build, MB | Against its runtime | Cycles a frame | Block RAMs | Smallest chip |")
    print("|---" * 8 + "|")
    failed = []
    for model in (model for model in MODELS if any(word in model.file for word in args.words)):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                failed += [] if measure(model, not args.no_chips) else [f"{model.file} is past a limit"]
            except RuntimeError as failure:
                failed.append(f"{model.file}: {failure}")
    sys.exit("\n".join(failed) or None)


if __name__ == "__main__":
    main()
