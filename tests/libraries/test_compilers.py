"""The ready-made backends and the examples of the routes. Each test has its library's marker."""

import re
import tomllib

import pytest
from driving import ROOT, case_file, poolcheck, run_script

READY_MADE = [
    pytest.param(name, marks=getattr(pytest.mark, name))
    for name in ("tvm", "iree", "executorch", "opencv")
]
# No two axes are alike, so that a mix-up among them shows.
SQUARE = {"input_shape": [2, 3, 5, 7], "kernel": [2, 3], "stride": [1, 2]}
PLAIN = [
    *({"op": op, **SQUARE} for op in ("max", "avg")),
    {"op": "global_avg", "input_shape": [2, 3, 5, 7]},
    {"op": "avg", **SQUARE, "neighbours": {"clip": [0, "inf"]}},
]


def replay(folder, backend, *cases):
    listed = case_file(folder, *cases)
    return poolcheck(folder, "replay", listed, "-b", backend, "-j1", "--no-shrink")


def example(option, name):
    return f"onnx@{option}={ROOT}/examples/routes/with_{name}.py:{option}"


def assert_each_script_fails(folder, findings):
    assert poolcheck(folder, "repro", "report.json", "--out", "bugs").status == 0
    for finding in findings:
        script = folder / f"bugs/{finding['id']}.py"
        assert "poolcheck" not in script.read_text()
        done = run_script(script)
        assert done.returncode, finding["id"]
        assert not re.search("NameError|SyntaxError|ImportError", done.stderr), done.stderr


@pytest.mark.parametrize(
    "backend",
    [
        *READY_MADE,
        pytest.param(example("run", "tract"), marks=pytest.mark.tract, id="tract"),
        pytest.param(example("run", "mnn"), marks=pytest.mark.mnn, id="mnn"),
    ],
)
def test_plain_pools_pass(tmp_path, backend):
    assert replay(tmp_path, backend, *PLAIN).outcomes == ["pass"] * len(PLAIN)


@pytest.mark.parametrize("name", READY_MADE)
def test_each_known_fault_shows_with_the_library_alone(tmp_path, name):
    known = tomllib.loads((ROOT / f"baselines/{name}.toml").read_text())["known"]
    assert all(entry["name"] and entry["cause"] for entry in known)
    ran = replay(tmp_path, name, *(entry["witness"] for entry in known))
    assert ran.outcomes == ["fail"] * len(known)
    assert_each_script_fails(tmp_path, ran.failing)


@pytest.mark.parametrize("name", READY_MADE)
def test_the_gate_is_green(tmp_path, name):
    ran = poolcheck(tmp_path, "run", "-b", name, "--baseline", ROOT / f"baselines/{name}.toml")
    assert ran.status == 0, ran.out
    assert ran.counts["pass"] >= 100


@pytest.mark.executorch
def test_executorch_has_no_kernel_for_what_it_is_said_to_lack(tmp_path):
    (tmp_path / "plug.py").write_text(
        "from poolcheck.adapters.routes.ready_made import ExecuTorch\n"
        "class Everything(ExecuTorch):\n    lacks = {}"
    )
    deep = {"input_shape": [1, 1, 2, 2, 4], "kernel": 2, "stride": 2}
    adaptive = {"op": "adaptive_max", "input_shape": [1, 1, 4, 4], "output_size": 3}
    ran = replay(
        tmp_path, "plug.py:Everything", deep | {"op": "max"}, deep | {"op": "avg"}, adaptive
    )
    assert ran.outcomes == ["unsupported"] * 3


@pytest.mark.mnn
def test_mnn_dies_only_where_strides_is_left_out(tmp_path):
    case = {"op": "max", "input_shape": [1, 1, 3, 3], "kernel": 2}
    ran = replay(tmp_path, example("run", "mnn"), case, case | {"spelling": ["defaults_omitted"]})
    assert ran.outcomes == ["pass", "fail"]
    assert "SIGFPE" in ran.failing[0]["detail"]


@pytest.mark.onnxoptimizer
def test_onnxoptimizer_is_found_to_merge_a_pad(tmp_path):
    run = ["run", "-b", example("optimize", "onnxoptimizer"), "--profile=quick", "--op=max"]
    ran = poolcheck(tmp_path, *run)
    assert "merges-pad" in {finding["rule"] for finding in ran.failing}
    assert all("neighbours" in finding["case"] for finding in ran.failing)
    assert_each_script_fails(tmp_path, ran.failing)


@pytest.mark.openvino
def test_a_dynamic_model_gives_no_output_where_a_static_one_is_refused(tmp_path):
    case = {"op": "max", "input_shape": [1, 1, 2, 4], "kernel": 3, "stride": 3, "ceil_mode": True}
    # The case is valid in ONNX. OpenVINO's own ops promise to refuse it.
    specs = [f"openvino@source=onnx,shapes={shapes}" for shapes in ("static", "dynamic")]
    found = [replay(tmp_path, spec, case).failing for spec in (*specs, "openvino@shapes=dynamic")]
    assert [finding["kind"] for (finding,) in found] == [
        "rejects-valid",
        "shape",
        "accepts-invalid",
    ]


@pytest.mark.openvino
@pytest.mark.parametrize("spec", ["shapes=dynamic", "source=onnx,storage_order=1"])
def test_the_gate_of_an_option_is_green(tmp_path, spec):
    baseline = ROOT / "baselines/options.toml"
    ran = poolcheck(tmp_path, "run", "-b", f"openvino@{spec}", "--baseline", baseline)
    assert ran.status == 0, ran.out
