"""The installed package, used from outside the checkout. .ci/install runs these."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import systole

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(0, 2, 200)
# The top or the bottom half is the brighter.
X = (RANDOM.integers(0, 100, (200, 4, 4)) + 150 * (np.arange(4)[:, None] // 2 == Y[:, None, None])).astype(np.uint8)
SPEC: dict[str, Any] = {
    "input": {"height": np.int64(4), "width": 4},
    "layers": [{"conv": {"filters": 2, "kernel": 3, "activation": "relu"}}, {"dense": {"units": 2}}],
    "training": {"epochs": 8, "batch_size": 8, "learning_rate": 1e-2},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory: pytest.TempPathFactory) -> systole.Build:
    return systole.build(SPEC, data=(X, Y), output=tmp_path_factory.mktemp("built"), multipliers=4, frames=4)


def command(*arguments: object) -> subprocess.CompletedProcess[str]:
    program = Path(sys.executable).with_name("systole")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False)


def test_a_dict_and_arrays_give_verified_hardware(built: systole.Build) -> None:
    assert built.report == json.loads((built.folder / "report.json").read_text())
    assert built.report["hardware"]["multipliers"] <= 4 and built.report["accuracy"]["hardware"] == 1
    assert (built.folder / "rtl/network_top.v").is_file()
    assert "&lt;svg" in built._repr_html_()


def test_predict_gives_what_the_circuit_and_the_command_do(built: systole.Build, tmp_path: Path) -> None:
    outputs = built.predict(X)
    assert outputs.dtype == np.float32 and outputs.flags.writeable and (outputs.argmax(1) == Y).all()
    for same in [X.astype(">f8"), np.asfortranarray(X), X.tolist(), {"x": X}, (X, Y.astype(str).astype(object))]:
        assert np.array_equal(systole.predict(built.folder, same), outputs)
    assert 0 < abs(built.predict(X, engine="float") - outputs).max() < 0.05 * outputs.std()

    assert built.simulate(X[:3], stalls=True, vcd=tmp_path / "wave.vcd", progress=False)["frames"] == 3
    port = built.report["output"]
    assert np.allclose((built.vectors["outputs"] - port["zero_point"]) * port["scale"], outputs[:3])
    assert (tmp_path / "wave.vcd").stat().st_size > 0

    np.save(tmp_path / "x.npy", X)
    assert command("predict", built.folder, "--data", tmp_path / "x.npy", "-o", tmp_path / "y.npy").returncode == 0
    assert np.array_equal(np.load(tmp_path / "y.npy"), outputs)
    assert command("plan", tmp_path / "absent.yaml").returncode == 2


def test_a_model_in_memory_builds_into_a_passing_folder(built: systole.Build) -> None:
    events: list[tuple[str, int, int, str]] = []
    again = systole.build((built.folder / "model.onnx").read_bytes(), X[..., None], frames=2, progress=lambda *it: events.append(it))
    assert (again.predict(X[..., None]).argmax(1) == Y).all()
    assert events[0][0] == "Import" and events[-1][:3] == ("Simulation", 2, 2)
    folder = again.folder
    del again
    assert not folder.exists()


def test_new_weights_go_into_an_old_design() -> None:
    old = systole.build(SPEC, (X, Y), frames=0, weights="loadable", multipliers=4, progress=False)
    new = systole.build(SPEC, (X, 1 - Y), frames=1, hardware_from=old, progress=False)
    assert (new.predict(X).argmax(1) != Y).all()
    for file, is_same in [("rtl/network_top.v", True), ("weights.bin", False)]:
        assert ((old.folder / file).read_bytes() == (new.folder / file).read_bytes()) == is_same


def test_a_tuned_spec_builds(tmp_path: Path) -> None:
    spec = systole.tune(SPEC, (X, Y), tmp_path / "tuned.yaml", max_loss=10, target="ice40-up5k", progress=False)
    assert systole.build(spec, (X, Y), frames=1, progress=False).report["hardware"]["target"] == "ice40-up5k"


def test_hardware_arguments_replace_the_specs_own() -> None:
    spec = SPEC | {"hardware": {"multipliers": 2}}
    plan = systole.plan(spec, settings={"layers[0].conv.filters": 3})
    assert plan["multipliers"] == 2 and plan["layers"][0]["macs"] == 108 and "conv1" in str(plan)
    assert systole.plan(spec, fps=5e6)["cycles_per_frame"] <= 20 < plan["cycles_per_frame"]


def test_errors_have_kinds_and_say_what_is_wrong(built: systole.Build, tmp_path: Path) -> None:
    with pytest.raises(systole.InputError, match="multipliers"):
        systole.plan(SPEC, multipliars=3)
    with pytest.raises(systole.DoesNotFitError, match="give at least 2"):
        systole.plan(SPEC, multipliers=1)
    with pytest.raises(FileNotFoundError, match="absent"):
        systole.plan(tmp_path / "absent.onnx")
    with pytest.raises(systole.InputError, match="not a build folder"):
        systole.Build(tmp_path)
    for wrong in [X[:, :3], X[:0], [[1], [1, 2]], [None], X * np.nan, X * 1j]:
        with pytest.raises(systole.InputError):
            built.predict(wrong)


def test_ctrl_c_stops_a_build_and_leaves_the_last_one(built: systole.Build) -> None:
    before, start = built.report, time.monotonic()
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        systole.build(SPEC, (X, Y), built.folder, settings={"training.epochs": 100_000}, progress=False)
    assert built.report == before
    # This takes the folder's lock, which the training would hold for minutes.
    assert built.simulate(frames=1, progress=False)["mismatches"] == 0 and time.monotonic() - start < 60
