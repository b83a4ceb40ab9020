"""The converters and torch.compile, on the real libraries."""

import itertools
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from driving import backend_file, case_file, line, poolcheck, program, slow_after

from poolcheck import Case, UsageError, expected
from poolcheck.adapters.spec import parse_spec
from poolcheck.features.of_case import features
from poolcheck.oracles import feed
from poolcheck.runner.asking import Asker
from poolcheck.runner.judge import judge
from poolcheck.suites.blocks import drawn_blocks
from poolcheck.suites.cover import best_cover
from poolcheck.suites.profiles import PROFILES
from poolcheck.workers.backend import Loader

PLANE = {"input_shape": [2, 3, 4, 6], "kernel": 2, "stride": 2}
MIXED = [
    PLANE | {"op": "max"},
    PLANE | {"op": "avg", "input_shape": [1, 3, 5, 4], "pads": 1},
    PLANE | {"op": "max", "return_indices": True, "layout": "transposed", "gradient": True},
    PLANE | {"op": "lp", "p": 2, "fill": "positive"},
    PLANE | {"op": "max_unpool"},
    {"op": "global_avg", "input_shape": [1, 2, 3, 3]},
]
NO_DIVISOR = {"op": "avg", "input_shape": [1, 1, 1, 2], "kernel": [1, 2], "divisor_override": 1}
SAME_UPPER = line("max", [1, 2, 3, 4], 3, stride=2, auto_pad="SAME_UPPER")
SIX_TO_TWO = {"op": "adaptive_avg", "input_shape": [1, 1, 6], "output_size": [2]}


def answers(spec, cases, alone=False):
    """Each case's outcome and answer."""
    loader = Loader(parse_spec(spec), 20)
    try:
        backend = loader.backend(print)
        cases = [backend.asked(Case.from_dict(case)) for case in cases]
        with Asker(backend) as asker:
            lots = [[case] for case in cases] if alone else [cases]
            found = [answer for lot in lots for answer in asker.answers(lot)]
    finally:
        loader.stop()
    return [(judge(c, backend.dialect, a).outcome, a) for c, a in zip(cases, found, strict=True)]


@pytest.mark.parametrize(
    ("spec", "outcomes"),
    slow_after(
        2,
        [
            ("pnnx", "pass pass unsupported unsupported unsupported pass"),
            ("torch-onnx@api=module", "pass pass pass pass pass pass"),
            ("pnnx@source=onnx", "pass pass unsupported unsupported unsupported pass"),
            ("pnnx@target=python", "pass pass pass pass fail pass"),
            ("torch-onnx@exporter=torchscript", "pass pass pass pass unsupported pass"),
            ("torch@mode=compile,api=module", "pass pass pass pass pass pass"),
        ],
    ),
)
def test_each_case_of_a_batch_gets_its_own_answer(spec, outcomes):
    if "compile" in spec:
        program("g++")
    assert [outcome for outcome, _ in answers(spec, MIXED)] == outcomes.split()


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["pnnx", "pnnx@source=onnx", "torch-onnx", "torch@mode=compile"])
def test_a_batch_answers_as_the_programs_do(spec):
    together, alone = (answers(spec, MIXED, alone) for alone in (False, True))
    assert [(o, a.parts) for o, a in together] == [(o, a.parts) for o, a in alone]


def test_pnnx_refusing_one_pool_of_a_batch_is_not_put_on_another():
    cube = {"input_shape": [1, 1, 2, 2, 2], "kernel": 2}
    cases = [cube | {"op": "lp", "p": 1}, cube | {"op": "avg", "divisor_override": 3}]
    assert [outcome for outcome, _ in answers("pnnx", cases)] == ["pass", "unsupported"]


def test_pnnx_pads_same_upper_wrongly_from_onnx():
    [(outcome, answer)] = answers("pnnx@source=onnx", [SAME_UPPER])
    assert (outcome, answer.result.values.tolist()) == ("fail", [[[2, 4]]])


@pytest.mark.parametrize("exporter", slow_after(1, ["torchscript", "dynamo"]))
def test_a_dropped_divisor_fails_and_a_refusal_does_not(exporter):
    uneven = {"op": "adaptive_max", "input_shape": [1, 1, 5, 5], "output_size": [3, 3]}
    torch_refuses = {"op": "avg", "input_shape": [1, 1, 1, 1, 1], "kernel": 2, "pads": 1}
    cases = [NO_DIVISOR, uneven, torch_refuses, line("max", [1], 0)]
    found = answers(f"torch-onnx@exporter={exporter}", cases)
    assert [outcome for outcome, _ in found] == ["fail", "unsupported", "unsupported", "pass"]
    assert "the exporter refuses" in found[1][1].message
    assert "torch itself refuses" in found[2][1].message


@pytest.mark.slow
def test_an_adaptive_pool_is_frozen_at_the_traced_size():
    cases = [SIX_TO_TWO, PLANE | {"op": "avg"}]
    found = answers("torch-onnx@shapes=dynamic", cases)
    assert [outcome for outcome, _ in found] == ["fail", "pass"]


@pytest.mark.slow
def test_a_compiled_pool_runs_at_another_size_than_it_was_traced_at():
    program("g++")
    cases = [MIXED[2], PLANE | {"op": "avg", "input_shape": [1, 3, 4, 6], "unbatched": True}]
    found = answers("torch@mode=compile,shapes=dynamic", cases)
    assert [outcome for outcome, _ in found] == ["pass", "pass"]


@pytest.mark.parametrize(
    "spec",
    slow_after(
        1,
        [
            *("pnnx@source=onnx", "pnnx@api=module", "pnnx@target=python", "torch-onnx"),
            *("torch-onnx@exporter=torchscript,shapes=dynamic", "torch@mode=compile"),
        ],
    ),
)
def test_the_printed_program_runs_without_poolcheck(tmp_path, spec):
    adapter, case = parse_spec(spec).adapter(), Case.from_dict(MIXED[0])
    np.save(tmp_path / "x.npy", feed(case, adapter.rules())["x"])
    source = [adapter.setup, "import numpy as np", "x = np.load('x.npy')"]
    source += [*adapter.program(case).printed(), "np.save('y.npy', y)"]
    text = "\n".join(source)
    assert "poolcheck" not in text
    subprocess.run([sys.executable, "-c", text], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected(case).values)


@pytest.mark.skipif(sys.platform == "win32", reason="it kills a process group")
def test_temporary_files_go_when_their_process_is_killed(tmp_path):
    source = (
        "import tempfile, time\n"
        "from poolcheck.adapters.scratch import confine_temporary_files\n"
        "janitor = confine_temporary_files()\n"
        "print(tempfile.mkstemp()[1], flush=True)\n"
        "time.sleep(60)"
    )
    command, environment = [sys.executable, "-c", source], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True
    ) as process:
        assert process.stdout.readline().startswith(str(tmp_path))
        os.killpg(process.pid, signal.SIGKILL)
    deadline = time.monotonic() + 10
    while any(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("torch@shapes=dynamic", "needs mode=compile"),
        ("pnnx@source=onnx,api=module", "torch's"),
        ("paddle@onednn=on,mode=dynamic", "never calls oneDNN"),
    ],
)
def test_options_that_do_not_go_together(spec, message):
    with pytest.raises(UsageError, match=message):
        parse_spec(spec)


@pytest.mark.slow
def test_an_opset_that_cannot_be_exported_is_the_users_slip(tmp_path):
    spec = "torch-onnx@exporter=torchscript,opset=99"
    ran = poolcheck(tmp_path, "replay", case_file(tmp_path, MIXED[0]), "-b", spec)
    assert (ran.status, "opset 99" in ran.err) == (2, True)


def test_the_cover_has_each_path_of_an_adaptive_maximum_with_both_flags():
    adapter = parse_spec("torch@mode=compile").adapter()
    work, space = PROFILES["default"], adapter.offer()
    grid = [case for block in drawn_blocks("grid", space, work) for case in block.cases()]
    count = int(0.7 * work.seconds * 1000 / adapter.milliseconds)
    paths = {
        (case.rank, case.layout, "uneven windows" in present)
        for case in best_cover(grid, count, space, adapter.rules())
        if (present := features(case)) >= {"adaptive_max", "indices", "gradient"}
        and "unbatched" not in present
    }
    assert paths >= set(itertools.product((2, 3), ("channels_last", "transposed"), (False, True)))


@pytest.mark.slow
@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_a_quick_run_finds_the_dropped_divisor(tmp_path, exporter):
    suites = "--suite=search", "--suite=grid", "--suite=invalid"
    spec = f"torch-onnx@exporter={exporter}"
    ran = poolcheck(tmp_path, "run", "-b", spec, "--profile=quick", "--seed=1", *suites)
    assert "ignores-override" in {finding["rule"] for finding in ran.failing}


@pytest.mark.slow
def test_a_run_finds_and_confirms_inductors_faults_of_layout(tmp_path):
    program("g++")
    narrowed = "--suite=grid", "--op=adaptive_max", "--profile=quick"
    found = poolcheck(tmp_path, "run", "-b", "torch@mode=compile", *narrowed).failing
    assert all(finding["confirmed"] for finding in found)
    shown = {(f["case"]["layout"], len(f["case"]["input_shape"]) - 2, *f["kinds"]) for f in found}
    assert {("transposed", 2, "index", "gradient"), ("channels_last", 3, "gradient")} <= shown


def test_a_slow_backend_is_sent_invalid_cases(tmp_path):
    spec = backend_file(tmp_path, "def pool(case, x): return x\npool.milliseconds = 700")
    ran = poolcheck(tmp_path, "run", "-b", spec, "--suite=invalid", "--op=global_max", "--op=max")
    (backend,) = ran.report["backends"]
    assert backend["with_output"] == 0
    assert backend["coverage"]["invalid"] > 5


@pytest.mark.slow
def test_a_missing_compiler_is_no_fault_of_torch(tmp_path):
    environment = os.environ | {"CXX": str(tmp_path / "none")}
    ran = poolcheck(tmp_path, "run", "-b", "torch@mode=compile", env=environment)
    assert (ran.status, "C++ compiler" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("error", "sentence"),
    [
        ("fake tensor call: got RuntimeError('too small') from user code: File x", "too small"),
        ("kernel, /tmp/6t/c6tt.main.cpp:38, index out of bounds", "index out of bounds"),
        ("it failed Set TORCHDYNAMO_VERBOSE=1 for the internal stack trace", "it failed"),
    ],
)
def test_a_compilers_error_is_cut_to_its_point(error, sentence):
    assert parse_spec("torch@mode=compile").adapter().sentence(error) == sentence
