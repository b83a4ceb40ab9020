"""`onnx@run=`, `onnx@optimize=`, `torch@through=` and `plug.py:Class`, as their users meet them."""

import re
from pathlib import Path

import pytest
from driving import case_file, in_process, line, poolcheck, run_script
from typer.testing import CliRunner

from poolcheck import Case, UsageError, expected
from poolcheck.adapters.batching import Branch
from poolcheck.adapters.spec import parse_spec
from poolcheck.adapters.user import load_object
from poolcheck.cli.main import app
from poolcheck.findings.report import Finding
from poolcheck.reports.repro import what_was_written
from poolcheck.runner.gate.names import name_of

RUNTIME = """
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1

def run(model, inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {i.name: x for i, x in zip(session.get_inputs(), inputs)})
"""
# It forgets ceil_mode, refuses 3D pools, and logs the number of pools in each model.
COMPILER = f"""{RUNTIME}
from poolcheck import Dialect

def unused():
    return "a secret"

def careless(model, inputs):
    with open(os.environ.get("POOL_LOG", os.devnull), "a") as log:
        print(len(model.graph.input), file=log)
    if any(x.ndim == 5 for x in inputs):
        raise RuntimeError("no 3D")
    for node in model.graph.node:  # The pool forgets ceil_mode.
        for attribute in node.attribute:
            if attribute.name == "ceil_mode":
                attribute.i = 0
    return run(model, inputs)

careless.milliseconds, careless.batch = 50, 8
careless.dialect = Dialect(extends="onnx")
"""
OPTIMISERS = """
def nothing(model):
    return model

def renames(model):
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"
    return model

def merges(model):
    pad, pool = model.graph.node[0], model.graph.node[-1]
    if pad.op_type == "Pad":
        next(each for each in pool.attribute if each.name == "pads").ints[:] = [1, 1]
        pool.input[0] = "x"
        model.graph.node.remove(pad)
    return model
"""
PLAIN = line("max", [1, 5, 2], 2)
CEIL = line("avg", [1, 2, 4], 2, stride=2, ceil_mode=True)
PADDED = line("max", [0, -1, -2, 0], 2, neighbours={"pad": [1, 1]})
# onnxruntime gets the first wrong, and refuses the second.
RUNTIMES_FAULTS = [
    line("max", [1, 2, 3], 2, dilation=2, auto_pad="SAME_UPPER"),
    line("max", [1, 2, 3], 2, dilation=3, pads=[2, 2]),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(COMPILER + OPTIMISERS)
    return tmp_path


def replay(backend, *cases):
    return in_process("replay", case_file(".", *cases), "-b", backend)


def script_of(finding):
    """The script, written and run where neither the user's file nor poolcheck is named."""
    assert CliRunner().invoke(app, ["repro", "report.json", "--out", "bugs"]).exit_code == 0
    Path("mine.py").unlink()
    script = Path(f"bugs/{finding['id']}.py").absolute()
    assert "poolcheck" not in script.read_text()
    return script.read_text(), run_script(script)


def test_a_runtimes_fault_is_named_and_its_script_holds_the_function():
    ran = replay("onnx@run=mine.py:careless", PLAIN, CEIL, PADDED)
    assert ran.outcomes == ["pass", "fail", "pass"]
    (finding,) = ran.failing
    assert finding["rule"] == "ignores-ceil-mode"
    source, done = script_of(finding)
    assert "# The pool forgets ceil_mode." in source
    assert not re.search("secret|milliseconds|renames", source)
    assert "AssertionError" in done.stderr


def test_a_slow_function_compiles_once_for_a_batch(monkeypatch):
    monkeypatch.setenv("POOL_LOG", "log")
    cases = [line("max", list(range(length)), 2) for length in range(2, 18)]
    assert replay("onnx@run=mine.py:careless", *cases).outcomes == ["pass"] * 16
    # A stored case is called four times. The first model is the trial at loading.
    assert Path("log").read_text().split() == ["1", "8", "8"]


def test_a_refused_pool_fails_alone():
    deep = {"op": "max", "input_shape": [1, 1, 2, 2, 2], "kernel": 1}
    ran = replay("onnx@run=mine.py:careless", PLAIN, deep, PADDED, PLAIN | {"op": "avg"})
    assert ran.outcomes == ["pass", "fail", "pass", "pass"]


def test_an_optimiser_is_not_blamed_for_the_runtimes_faults():
    assert replay("onnx@run=mine.py:run", *RUNTIMES_FAULTS).outcomes == ["fail", "fail"]
    ran = replay("onnx@optimize=mine.py:nothing", *RUNTIMES_FAULTS, PADDED)
    assert ran.outcomes == ["pass", "pass", "pass"]
    ran = replay("onnx@optimize=mine.py:renames", *RUNTIMES_FAULTS, PADDED)
    assert ran.outcomes == ["pass", "unsupported", "pass"]


def test_a_right_merge_is_not_blamed_where_the_runtime_refuses_the_result():
    around = {"pad": [2, 2], "pad_value": "-inf"}
    wide = line("max", [0, 0, 1, 2, 3, 0, 0], 2, dilation=3, neighbours=around)
    Path("mine.py").write_text(OPTIMISERS.replace("[1, 1]", "[2, 2]"))
    assert replay("onnx@optimize=mine.py:merges", wide, PLAIN).outcomes == ["unsupported", "pass"]


def test_an_optimiser_is_blamed_for_a_merged_pad():
    ran = replay("onnx@optimize=mine.py:merges", PLAIN, PADDED)
    assert ran.outcomes == ["pass", "fail"]
    assert ran.failing[0]["rule"] == "merges-pad"
    _, done = script_of(ran.failing[0])
    assert "before the optimiser" in done.stdout
    assert "AssertionError" in done.stderr


@pytest.mark.slow
def test_a_compiler_of_modules_may_return_arrays():
    Path("mine.py").write_text(
        "import numpy as np, torch\n"
        "module = 'a name that the script uses too'\n"
        "def compiler(given, examples):\n"
        "    def forward(*inputs):\n"
        "        assert isinstance(module, str)\n"
        "        outputs = given(*(torch.nan_to_num(t, -np.inf) for t in inputs))\n"
        "        return [t.numpy() for t in outputs] if type(outputs) is tuple else outputs\n"
        "    return forward\n"
        "compiler.milliseconds = 10\n"
    )
    unpool = line("max_unpool", [1, 5, 2, 0], 2, stride=2)
    indexed = PLAIN | {"return_indices": True, "unbatched": True}
    nan = line("max", [1, "nan"], 2)
    ran = replay("torch@through=mine.py:compiler", PLAIN, PADDED, unpool, indexed, nan)
    assert ran.outcomes == ["pass"] * 4 + ["fail"]
    assert ran.failing[0]["rule"] == "skips-nan"
    assert "AssertionError: want nan" in script_of(ran.failing[0])[1].stderr


@pytest.mark.parametrize("spec", ["onnx@run=onnxruntime.backend", "onnx@optimize=mine.py:renames"])
def test_a_whole_model_can_be_run(spec):
    case, adapter = Case.from_dict(CEIL), parse_spec(spec).adapter()
    exec(adapter.setup, adapter.names)
    adapter.take(load_object(adapter.target))
    model = Branch(adapter, case).names["model"]
    (y,) = adapter.whole(model, [case.array()])([case.array()])
    assert (adapter.reads, y.tolist()) == ("onnx", expected(case).values.tolist())


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("onnx", "name your function"),
        ("onnx@run=absent.py:run", "no file absent.py"),
        ("onnx@run=mine.py:run,optimize=mine.py:nothing", "not both"),
        ("onnx@run=my file", "path/to/file.py:name"),
        ("torch@through=mine.py:run,mode=compile", "unknown option 'mode'"),
    ],
)
def test_a_slip_in_the_spec_is_named(spec, words):
    with pytest.raises(UsageError, match=words):
        parse_spec(spec)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def run(model): ...", r"where run\(model, inputs\) is expected"),
        ("run = 3", "neither a function"),
        ("def runs(model, inputs): ...", "Did you mean 'runs'"),
        ("def run(model, inputs): ...\nrun.batch = 0", "batch: expected a whole number"),
        ("def run(model, inputs): ...\nrun.no_kernel = '('", "no_kernel: expected a regular"),
    ],
)
def test_a_slip_in_the_function_is_named(source, words, monkeypatch):
    monkeypatch.setattr("poolcheck.adapters.routes.route.confine_temporary_files", lambda: None)
    Path("slip.py").write_text(source)
    with pytest.raises(UsageError, match=words):
        parse_spec("onnx@run=slip.py:run").adapter().load(print)


def test_a_function_has_one_name_however_its_path_is_typed(folder):
    specs = [parse_spec(f"onnx@run={path}:run") for path in ("./mine.py", folder / "mine.py")]
    assert {spec.identity for spec in specs} == {"onnx@run=mine:run"}
    assert {name_of(spec, folder / "known") for spec in specs} == {"onnx@run=../mine.py:run"}
    assert [file.name for file in specs[0].files] == ["mine.py"]


@pytest.mark.slow
def test_an_adapter_class_needs_no_entry_point():
    Path("bases.py").write_text(
        "from poolcheck.adapters import base\nclass Base(base.Adapter): ..."
    )
    Path("mine.py").write_text(
        "from bases import Base\n"
        "from poolcheck.adapters.base import Option\n"
        "from poolcheck.adapters.program import Program\n"
        "class First(Base):\n"
        "    options = {'shift': Option('0', ('0', '1'))}\n"
        "    supports = {'op': ['global_max'], 'rank': [1]}\n"
        "    def program(self, case):\n"
        "        shift = self.chosen['shift']\n"
        "        return Program(call=f'y = np.max(x, 2, keepdims=True) + {shift}')\n"
    )
    case = {"op": "global_max", "input_shape": [1, 2, 3]}
    assert poolcheck(".", "replay", case_file(".", case), "-b", "mine.py:First").status == 0
    ran = poolcheck(".", "replay", case_file(".", case), "-b", "mine.py:First@shift=1", "-j1")
    assert "AssertionError" in script_of(ran.failing[0])[1].stderr
    with pytest.raises(UsageError, match="Base must define program"):
        parse_spec("bases.py:Base")


def test_an_adapter_class_is_told_from_a_kernel_without_an_import():
    Path("mine.py").write_text(
        "from poolcheck.adapters.onnx_reference import OnnxReference as Reference\n"
        "class Mine(Reference): ...\nclass Kernel(dict): ..."
    )
    assert parse_spec("mine.py:Mine@opset=13").adapter().opset == 13
    assert not parse_spec("mine.py:Kernel").home


@pytest.mark.parametrize("kind", ["onnx", pytest.param("torch", marks=pytest.mark.slow)])
def test_init_writes_a_start_that_works(kind):
    said = CliRunner().invoke(app, ["init", kind]).stdout
    backend = re.search(r"run -b (\S+)", said)[1]
    assert replay(backend, PLAIN, CEIL, PADDED).outcomes == ["pass"] * 3
    assert re.search(rf"pip install .* {kind}", Path(".github/workflows/poolcheck.yml").read_text())


@pytest.mark.slow
def test_onnxruntime_as_a_function_gives_the_findings_of_its_adapter():
    Path("mine.py").write_text(f"{RUNTIME}\nrun.dialect, run.milliseconds = 'onnxruntime', 0.7")
    ran = in_process("run", "-b", "onnxruntime", "-b", "onnx@run=mine.py:run", "--profile=quick")
    own, routed = (
        {f["rule"] or f["symptom"] for f in ran.failing if f["backend"] == backend}
        for backend in ("onnxruntime", "onnx@run=mine.py:run")
    )
    assert len(own) >= 7
    # The adapter's faults are catalogued, so an error that is a form of one of them has its name.
    assert own <= routed
    assert all(each.startswith("Fail: ") for each in routed - own)


def test_repro_leads_with_the_new_findings():
    case = Case.from_dict(PLAIN)
    scripts = {
        Path(f"{name}.py"): Finding(name, "mine", "fail", "value", case, known=name == "old")
        for name in ("old", "fresh")
    }
    said = what_was_written(scripts, Path("bugs"))
    assert said[:2] == ["1 new finding:", "  fresh.py  value, max 1D"]
    assert "1 is known" in said[-1]
    assert "old.py" not in "".join(said)
