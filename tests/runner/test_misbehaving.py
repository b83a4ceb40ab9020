"""Backends that do more than give a wrong answer."""

import os

import pytest
from driving import backend_file, case_file, line, poolcheck, slow_after

CASES = [line("max", [1, 2, 3], 2), line("avg", [1, 2, 3], 2), line("max", [4, 5], 1)]


def on_avg(folder, statement):
    body = f"    if case.op == 'avg':\n        {statement}\n    return plain.forward(case, x)"
    return backend_file(folder, f"def pool(case, x):\n{body}")


@pytest.mark.parametrize(
    ("statement", "kind"),
    slow_after(
        3,
        [
            ("os.abort()", "crash"),
            ("os._exit(0)", "crash"),
            ("import atexit; atexit.register(os.abort)", "crash"),
            ("while True: print('chatter' * 100)", "timeout"),
            ("return None", "dtype"),
            ("raise KeyError(1)", "rejects-valid"),
            ("sys.exit(3)", "crash"),
            ("time.sleep(1000)", "timeout"),
            ("return [[[1.5, 2.5]]]", "dtype"),
            ("return plain.forward(case, x), None", "dtype"),
        ],
    ),
)
def test_it_is_a_finding_and_the_run_goes_on(tmp_path, statement, kind):
    spec = on_avg(tmp_path, statement)
    ran = poolcheck(tmp_path, "replay", case_file(tmp_path, *CASES), "-b", spec, "--timeout=1")
    assert (ran.status, ran.outcomes) == (1, ["pass", "fail", "pass"])
    assert [finding["kind"] for finding in ran.failing] == [kind]
    assert "chatter" not in ran.out


@pytest.mark.slow
def test_memory_without_end_is_stopped(tmp_path):
    spec = on_avg(tmp_path, "return [np.ones(2**23) for _ in range(10**9)]")
    ran = poolcheck(tmp_path, "replay", case_file(tmp_path, line("avg", [1], 1)), "-b", spec)
    assert [(f["kind"], f["symptom"]) for f in ran.failing] == [("crash", "memory without bound")]


def test_printing_and_reading_are_harmless(tmp_path):
    spec = on_avg(tmp_path, "print('chatter'); os.write(1, b'chatter'); sys.stdin.read()")
    ran = poolcheck(tmp_path, "replay", case_file(tmp_path, *CASES), "-b", spec)
    assert (ran.status, ran.outcomes, "chatter" in ran.out) == (0, ["pass"] * 3, False)


@pytest.mark.parametrize("statement", slow_after(1, ["os.abort()", "raise ValueError('no')"]))
def test_failing_on_every_case_is_a_few_findings(tmp_path, statement):
    spec = backend_file(tmp_path, f"def pool(case, x):\n    {statement}")
    ran = poolcheck(tmp_path, "run", "-b", spec, "--profile=quick", "--suite=search")
    assert (ran.status, ran.counts["pass"]) == (1, 0)
    assert 1 <= len(ran.failing) <= 6


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_module", "no_such_module"),
        ("def pool(:", "SyntaxError"),
        ("os.abort()", "SIGABRT"),
        ("sys.exit(0)", "SystemExit"),
        pytest.param("time.sleep(1000)", "not ready", marks=pytest.mark.slow),
        ("def pools(case, x): pass", "Did you mean 'pools'"),
        ("pool = 3", "neither a function"),
    ],
)
def test_failing_to_load_is_a_plain_error(tmp_path, source, message):
    spec = backend_file(tmp_path, source)
    ran = poolcheck(tmp_path, "run", "-b", spec, f"--timeout={0.5 if 'sleep' in source else 10}")
    assert (ran.status, ran.report) == (2, None)
    assert "cannot be loaded" in ran.err and message in ran.err


def test_a_run_that_judged_nothing_is_an_error(tmp_path):
    spec = backend_file(tmp_path, "def pool(case, x):\n    raise NotImplementedError('later')")
    ran = poolcheck(tmp_path, "run", "-b", spec, "--suite=regressions")
    assert (ran.status, ran.report["backends"][0]["unsupported"]) == (2, {"later": 23})
    assert "nothing was judged" in ran.err


@pytest.mark.parametrize("how", slow_after(1, ["", "@workers=spawn"]), ids=["no fork", "asked for"])
def test_workers_that_are_not_forked(tmp_path, how):
    spec = on_avg(tmp_path, "os.abort()") + how
    (tmp_path / "sitecustomize.py").write_text("import os\n" + "del os.fork\n" * (not how))
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    ran = poolcheck(tmp_path, "replay", case_file(tmp_path, *CASES), "-b", spec, "-j2", env=env)
    assert (ran.outcomes, [f["kind"] for f in ran.failing]) == (["pass", "fail", "pass"], ["crash"])


def test_a_backend_that_starts_a_thread_at_import_is_not_forked(tmp_path):
    source = """
from concurrent.futures import ThreadPoolExecutor
threads = ThreadPoolExecutor(1)
threads.submit(int).result()
def pool(case, x):
    return threads.submit(plain.forward, case, x).result()
"""
    ran = poolcheck(
        tmp_path, "replay", case_file(tmp_path, *CASES), "-b", backend_file(tmp_path, source)
    )
    assert ran.outcomes == ["pass"] * 3
