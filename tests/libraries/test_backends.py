"""OpenVINO, TensorFlow, LiteRT and JAX. Each test has its library's marker, and never skips."""

import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from driving import ROOT, case_file, line, poolcheck, run_script

# The outputs were observed, and the outcomes are model-labelled.
OBSERVED = Path(__file__).with_name("observed.jsonl").read_text().splitlines()
ROWS = list(map(json.loads, OBSERVED))
LIBRARIES = ("openvino", "tensorflow", "litert", "jax")


def library(backend):
    return backend.partition("@")[0]


def marked(*rows):
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    return [pytest.param(*row, marks=getattr(pytest.mark, library(row[0]))) for row in rows]


def pool(op, rank=2, **fields):
    """No two axes are alike, so that a mix-up among them shows."""
    case = {"op": op, "input_shape": [1 if "unbatched" in fields else 2, 3, *[5, 7, 4][:rank]]}
    if op in ("max", "avg", "max_unpool"):
        case |= {"kernel": [2, 3, 2][:rank], "stride": [1, 2, 1][:rank]}
    return case | fields


INT8 = {"dtype": "int8", "quantization": {"scale": 0.5, "zero_point": 3}}
PADS = {"pads": [1, 2, 0, 1]}
PLAIN = [
    *(pool(op, rank) for op in ("max", "avg", "global_max", "global_avg") for rank in (1, 2)),
    *(pool(op, auto_pad="SAME_UPPER") for op in ("max", "avg")),
]
WIDE = [pool("max", 3), pool("avg", 3), pool("max", **PADS), pool("max", dtype="bfloat16")]
GRADIENTS = [pool(op, gradient=True, fill="ties") for op in ("max", "avg", "global_max")]
OPENVINO = [
    pool("max", return_indices=True, dilation=2, **PADS),
    pool("avg", ceil_mode=True, auto_pad="SAME_LOWER"),
    pool("avg", count_include_pad=True, **PADS),
    pool("global_lp", p=2),
    pool("max", dtype="int8"),
]
RIGHT = {
    "openvino": [*WIDE, *OPENVINO, pool("adaptive_avg", output_size=[2, 3])],
    "openvino@indices=i32,rounding=ceil": [
        pool("adaptive_max", output_size=[2, 3], return_indices=True),
        line("avg", [1, 2, 3, 4], 2, stride=2, pads=[0, 1], ceil_mode=True, count_include_pad=True),
    ],
    "openvino@source=onnx": [*WIDE, *OPENVINO, pool("max", **INT8), pool("max_unpool")],
    "tensorflow": [
        *WIDE,
        *GRADIENTS,
        pool("max", return_indices=True),
        pool("max", stride=1, dilation=2),
        pool("max", **INT8),
        pool("avg", 3, gradient=True, spelling=["defaults_spelled"]),
    ],
    "litert": [pool("avg", **INT8), pool("max", **INT8), pool("global_avg", 3)],
    "litert@xnnpack=off": [pool("avg", **INT8), pool("global_max", dtype="int64")],
    "jax": [
        *WIDE,
        *GRADIENTS,
        pool("avg", dilation=2, auto_pad="SAME_LOWER", divisor_override=5),
        pool("max", dtype="int64", fill="extremes", unbatched=True),
    ],
    "jax@api=flax": [
        *WIDE,
        *GRADIENTS,
        pool("avg", count_include_pad=True, unbatched=True, **PADS),
    ],
}


def replay(folder, backend, *cases):
    return poolcheck(folder, "replay", case_file(folder, *cases), "-b", backend, "-j", 1)


def baseline_of(name):
    return ROOT / f"baselines/{name}.toml"


@pytest.mark.parametrize("backend", marked(*RIGHT))
def test_what_it_offers_is_asked_for_rightly(tmp_path, backend):
    cases = PLAIN + RIGHT[backend]
    assert replay(tmp_path, backend, *cases).outcomes == ["pass"] * len(cases)


@pytest.mark.parametrize(("backend", "row"), marked(*((row["backend"], row) for row in ROWS)))
def test_an_observed_case_gets_its_outcome(tmp_path, backend, row):
    assert replay(tmp_path, backend, row["case"]).outcomes == [row["outcome"]]


@pytest.mark.parametrize("name", marked(*LIBRARIES))
def test_each_known_fault_shows_with_the_library_alone(tmp_path, name):
    known = tomllib.loads(baseline_of(name).read_text())["known"]
    assert all(entry["name"] and entry["cause"] for entry in known)
    for backend in dict.fromkeys(entry["backend"] for entry in known):
        witnesses = [entry["witness"] for entry in known if entry["backend"] == backend]
        ran = replay(tmp_path, backend, *witnesses)
        assert ran.outcomes == ["fail"] * len(witnesses)
        assert poolcheck(tmp_path, "repro", "report.json", "--out", "bugs").status == 0
        for finding in ran.failing:
            script = tmp_path / f"bugs/{finding['id']}.py"
            assert "poolcheck" not in script.read_text()
            done = run_script(script)
            assert done.returncode, finding["id"]
            assert not re.search("NameError|SyntaxError|ImportError", done.stderr), done.stderr


@pytest.mark.parametrize("name", marked(*LIBRARIES))
def test_the_baseline_is_green_on_another_seed(tmp_path, name):
    gate = ["--baseline", baseline_of(name), "--profile", "quick", "--seed", 17]
    ran = poolcheck(tmp_path, "run", "-b", name, *gate)
    assert ran.status == 0, ran.out
    assert ran.counts["pass"] >= 300


@pytest.mark.parametrize(
    "backend",
    marked("openvino@device=none", "tensorflow@device=gpu:99", "jax@device=none"),
)
def test_a_missing_device_is_the_users_slip(tmp_path, backend):
    ran = replay(tmp_path, backend, pool("max"))
    assert ran.status == 2
    assert "device" in ran.err.partition("cannot be loaded")[2]


@pytest.mark.openvino
def test_unrelated_refusals_stay_apart(tmp_path):
    too_long = line("max", [1], 2, stride=2, ceil_mode=True)
    no_batch = pool("max", input_shape=[0, 1, 4, 4])
    ran = replay(tmp_path, "openvino@source=onnx", too_long, no_batch)
    details = sorted(finding["detail"] for finding in ran.failing)
    assert [detail.split()[1] for detail in details] == ["Batch", "Kernel"]


@pytest.mark.openvino
@pytest.mark.parametrize("backend", ["openvino", "openvino@source=onnx"])
def test_pools_compiled_side_by_side_answer_as_they_do_alone(backend):
    from poolcheck import Case
    from poolcheck.adapters.spec import parse_spec
    from poolcheck.runner.asking import Asker
    from poolcheck.workers.backend import Loader

    cases = [Case.from_dict(case) for case in PLAIN + WIDE + OPENVINO]
    adapter = parse_spec(backend).adapter()
    adapter.load(print)
    assert set(adapter.shortcuts(cases)) == set(cases)
    loader = Loader(parse_spec(backend), 10)
    try:
        with Asker(loader.backend(print)) as asker:
            assert asker.answers(cases) == [asker.answers([case])[0] for case in cases]
    finally:
        loader.stop()


@pytest.mark.openvino
def test_a_script_never_loads_openvinos_telemetry(tmp_path):
    replay(tmp_path, "openvino", ROWS[0]["case"])
    poolcheck(tmp_path, "repro", "report.json", "--out", "bugs")
    (script,) = (tmp_path / "bugs").glob("*.py")
    # A stand-in that only leaves a mark takes the place of the real package.
    (tmp_path / "openvino_telemetry.py").write_text("open('loaded', 'w').close()")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert "AssertionError" in done.stderr
    assert not (tmp_path / "loaded").exists()


@pytest.mark.litert
def test_litert_gpu_program_is_right_when_the_cpu_stands_in():
    from poolcheck import Case
    from poolcheck.adapters.litert import LiteRt

    adapter = LiteRt({"device": "gpu"})
    source = "\n".join([adapter.setup, *adapter.program(Case.from_dict(pool("max"))).printed()])
    x = Case.from_dict(pool("max")).array()
    names = {**adapter.names, "x": x}
    exec(source.replace("Accelerator.GPU", "Accelerator.CPU"), names)
    assert names["y"].shape == (2, 3, 4, 3)
    assert (names["y"][..., 1, 1] == x[..., 1:3, 2:5].max((2, 3))).all()


@pytest.mark.jax
def test_flax_widens_float32_once_x64_is_on(tmp_path):
    ran = replay(tmp_path, "jax@api=flax,x64=on", pool("avg"))
    assert [finding["kind"] for finding in ran.failing] == ["dtype"]
