"""`exec:` backends, through the command line."""

import json
import shlex
import subprocess
import sys

import psutil
import pytest
from driving import ROOT, case_file, line, poolcheck, program, slow_after

from poolcheck.adapters.spec import parse_spec
from poolcheck.runner.gate.names import name_of

CHILD = """\
import json, os, subprocess, sys, time
print("booting", flush=True)
print(json.dumps(DESCRIPTION), flush=True)
for text in sys.stdin:
    request = json.loads(text)
    reply = {"shape": request.get("output_shape"), "values": request["input"]}
    if request["input"][0] == 7:
        ACTION
    print(json.dumps(reply), flush=True)
"""
CASES = line("max", [7, 2], 1), line("max", [1, "-inf"], 1)


def replay(folder, action, cases=CASES, timeout=20, **description):
    source = CHILD.replace("ACTION", action).replace("DESCRIPTION", repr(description))
    (folder / "child.py").write_text(source)
    spec = "exec:" + shlex.join([sys.executable, "-S", str(folder / "child.py")])
    options = "--no-shrink", f"--timeout={timeout}", "--jobs=1"
    ran = poolcheck(folder, "replay", case_file(folder, *cases), "-b", spec, *options)
    commands = [each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"])]
    assert not [words for words in commands if str(folder / "child.py") in words]
    return ran


@pytest.mark.parametrize(
    ("action", "kind", "words"),
    slow_after(
        1,
        [
            ("os.abort()", "crash", "SIGABRT"),
            ("raise IndexError('no such cell')", "crash", "IndexError: no such cell"),
            ("reply = {'error': 'not today'}", "rejects-valid", "not today"),
            ("reply['values'] = [7]", "dtype", "flat list of 2"),
            ("reply['values'] = [7, None]", "dtype", "null is not a number"),
        ],
    ),
)
def test_what_goes_wrong_in_a_call_is_a_finding_of_that_case(tmp_path, action, kind, words):
    ran = replay(tmp_path, action)
    assert (ran.outcomes, ran.failing[0]["kind"]) == (["fail", "pass"], kind)
    assert words in ran.out
    if kind == "rejects-valid":
        assert ran.failing[0]["cause"].endswith("it refuses the case (not today)")


@pytest.mark.parametrize(
    ("ending", "words"), slow_after(1, [("os.abort", "SIGABRT"), ("os._exit, 23", "status 23")])
)
def test_a_command_that_dies_as_it_exits_fails(tmp_path, ending, words):
    ran = replay(tmp_path, f"__import__('atexit').register({ending})", CASES[:1])
    assert (ran.status, ran.failing[0]["kind"], words in ran.out) == (1, "crash", True)


def test_a_dialect_file_is_found_beside_the_script(tmp_path):
    (tmp_path / "rules.toml").write_text('name = "beside"\n')
    (script := tmp_path / "child.py").write_text("""print('{"dialect": "rules.toml"}')""")
    command = parse_spec("exec:" + shlex.join([sys.executable, "-S", str(script)])).adapter()
    command.load(print)
    assert command.rules().name == "beside"


@pytest.mark.slow
def test_a_hang_is_a_finding_and_leaves_no_grandchild(tmp_path):
    sleeper = "[sys.executable, '-c', 'import time; time.sleep(99)', __file__]"
    ran = replay(tmp_path, f"subprocess.run({sleeper})", CASES[:1], timeout=2)
    assert ran.failing[0]["kind"] == "timeout"


def test_a_chatty_child_passes(tmp_path):
    ran = replay(tmp_path, "print('x' * 500_000, file=sys.stderr); print('debug: {1}')")
    assert ran.outcomes == ["pass", "pass"]


@pytest.mark.slow
def test_a_reply_that_is_no_json_stops_the_run(tmp_path):
    ran = replay(tmp_path, "print('[7, 2', flush=True); continue")
    assert (ran.status, "it printed '[7, 2'" in ran.err) == (2, True)


@pytest.mark.slow
def test_an_abort_may_be_its_way_to_reject(tmp_path):
    ran = replay(tmp_path, "os.abort()", [line("max", [7], 1, stride=0)], rejects_by_abort=True)
    assert ran.outcomes == ["pass"]


def test_channels_last_and_gradients(tmp_path):
    case = {"op": "avg", "input_shape": [1, 2, 2], "input": [7, 2, 3, 4], "kernel": 1}
    action = "assert request['input'] == [7, 3, 2, 4]; reply['gradient'] = request['grad_output']"
    ran = replay(tmp_path, action, [case | {"gradient": True}], channels_last=True, backward=True)
    assert ran.outcomes == ["pass"]


def test_a_command_that_is_not_there(tmp_path):
    ran = poolcheck(tmp_path, "run", "-b", "exec:./absent")
    assert (ran.status, "./absent cannot be started" in ran.err) == (2, True)


def test_a_command_may_hold_an_at_sign():
    spec = parse_spec("exec:ssh  pi@board './run pool'@dialect=torch")
    assert (spec.command, spec.option("dialect")) == (["ssh", "pi@board", "./run pool"], "torch")
    assert parse_spec(name_of(spec, ROOT)).identity == spec.identity


def test_the_javascript_example_has_one_fault_with_a_request_that_shows_it(tmp_path):
    words = [program("node"), str(ROOT / "examples/pool.js")]
    run = "run", "-b", f"exec:{shlex.join(words)}", "--profile=quick", "--suite=grid"
    (finding,) = poolcheck(tmp_path, *run).failing
    assert poolcheck(tmp_path, "repro", "report.json", "--out=bugs").status == 0
    request = (tmp_path / "bugs" / f"{finding['id']}.jsonl").read_text()
    reply = subprocess.check_output(words, input=request, text=True).splitlines()[-1]
    assert (len(json.loads(request)["input"]), json.loads(reply)["values"]) == (1, [5e-324])
