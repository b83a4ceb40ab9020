"""Exit status 1 means a fault in the backend, and nothing else."""

import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from driving import COMMAND, backend_file, case_file, line, mutant, poolcheck, wait_until

PLAIN = mutant("plain")
SMALL = line("max", [1, 2, 3], 2)


def limited_to(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_limit_on_file_sizes_blames_nobody(tmp_path):
    cases = case_file(tmp_path, {"op": "max", "input_shape": [1, 1, 100_000], "kernel": 2})
    ran = poolcheck(tmp_path, "replay", cases, "-b", PLAIN, preexec_fn=limited_to(100 << 9))
    assert (ran.status, ran.outcomes) == (0, ["pass"])


@pytest.mark.slow
def test_a_compile_cache_that_is_emptied_or_cannot_be_written_costs_only_time(tmp_path):
    cases, env = case_file(tmp_path, SMALL), os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "c")}
    assert poolcheck(tmp_path, "replay", cases, "-b", PLAIN, env=env).status == 0
    assert [index.write_bytes(b"") for index in (tmp_path / "c").rglob("*.nbi")]
    ran = poolcheck(tmp_path, "replay", cases, "-b", PLAIN, env=env, preexec_fn=limited_to(8000))
    assert (ran.status, ran.outcomes) == (0, ["pass"])


@pytest.mark.parametrize(
    ("redirect", "message"), [("| true", "closed"), ("> /dev/full", "No space left")]
)
def test_standard_output_that_takes_nothing(tmp_path, redirect, message):
    command = [*COMMAND, "replay", case_file(tmp_path, SMALL), "-b", PLAIN, "--json=report.json"]
    script = f'set -o pipefail; "$@" {redirect}'
    done = subprocess.run(
        ["bash", "-c", script, "-", *command], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert (tmp_path / "report.json").exists()


def test_a_long_temporary_path(tmp_path):
    (folder := tmp_path / ("t" * 150)).mkdir()
    env = os.environ | {"TMPDIR": str(folder)}
    assert (
        poolcheck(tmp_path, "replay", case_file(tmp_path, SMALL), "-b", PLAIN, env=env).status == 0
    )


def test_a_slip_in_an_adapter_is_ours(tmp_path):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[poolcheck.backends]\nmine = mine:Mine\n")
    (tmp_path / "mine.py").write_text(
        "from poolcheck.adapters.base import Adapter\n"
        "from poolcheck.adapters.program import Program\n"
        "class Mine(Adapter):\n"
        "    modules, setup = ('numpy',), 'import numpy'\n"
        "    def program(self, case):\n"
        "        return Program(call='out = x', read='y = out[9]')\n"
    )
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    ran = poolcheck(tmp_path, "replay", case_file(tmp_path, SMALL), "-b", "mine", env=env)
    assert (ran.status, ran.failing, "its adapter, and not the backend" in ran.err) == (2, [], True)


@pytest.mark.slow
def test_a_scheduler_that_dies_is_named_and_what_was_judged_is_written(tmp_path):
    from distributed import LocalCluster

    called = tmp_path / "called"
    body = f"    open({str(called)!r}, 'a').write('.')\n    return plain.forward(case, x)"
    spec = backend_file(tmp_path, f"def pool(case, x):\n{body}")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        arguments = "run", "-b", spec, "--minutes=5", "--scheduler", cluster.scheduler_address
        running = ThreadPoolExecutor().submit(poolcheck, tmp_path, *arguments)
        wait_until(lambda: running.done() or (called.exists() and called.stat().st_size > 3000))
    ran = running.result()
    assert (ran.status, "scheduler" in ran.err, ran.report["complete"]) == (2, True, False)
    assert ran.counts["pass"] > 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_while_a_backend_hangs_at_import(tmp_path, number):
    spec = backend_file(tmp_path, "open('pid', 'w').write(str(os.getpid()))\ntime.sleep(999)")
    with subprocess.Popen(
        [*COMMAND, "run", "-b", spec], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as run:
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        children = psutil.Process(run.pid).children(recursive=True)
        time.sleep(0.5)
        run.send_signal(number)
        said = run.communicate()[1]
    alive = psutil.wait_procs(children, timeout=5)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert number == signal.SIGKILL or (run.returncode, "interrupted" in said) == (2, True)


def test_an_interrupted_export(tmp_path):
    command = [*COMMAND, "export", "--out=out", "--profile=thorough"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run:
        wait_until(lambda: psutil.Process(run.pid).cpu_times().user > 5)
        run.send_signal(signal.SIGINT)
        assert ("interrupted" in run.communicate()[1], run.returncode) == (True, 2)


def test_huge_answers_take_no_memory_in_the_runner(tmp_path):
    spec = backend_file(
        tmp_path, "huge = np.ones((1, 1, 5_000_000), 'f4')\ndef pool(c, x): return huge"
    )
    command = [*COMMAND, "run", "-b", spec, "--profile=quick", "--suite=search", "-j1"]
    # A child starts with its parent's peak, so a small process stands between it and pytest.
    measure = (
        "import resource, subprocess, sys\n"
        "print(subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL))\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    printed = subprocess.check_output([sys.executable, "-c", measure, *command], cwd=tmp_path)
    status, kibibytes = map(int, printed.split())
    assert (status, kibibytes < 700_000) == (1, True)
