"""The same findings wherever the work runs, and nothing left behind when it is stopped."""

import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from driving import COMMAND, backend_file, in_process, mutant, poolcheck, slow_after, wait_until

from poolcheck.cli import progress as display
from poolcheck.runner import progress

BACKENDS = "-b", "onnxruntime", "-b", mutant("counts_overhang")
RUN = "run", *BACKENDS, "--profile=quick", "--suite=search", "--seed=5"


def essence(ran):
    counts = [backend["counts"] for backend in ran.report["backends"]]
    return counts, [(finding["id"], finding["count"]) for finding in ran.report["findings"]]


@pytest.fixture(scope="module")
def on_one_job(tmp_path_factory):
    return essence(poolcheck(tmp_path_factory.mktemp("serial"), *RUN, "--jobs=1"))


@pytest.mark.slow
def test_two_jobs_find_what_one_does(tmp_path, on_one_job):
    assert essence(poolcheck(tmp_path, *RUN, "--jobs=2")) == on_one_job


@pytest.mark.slow
def test_a_cluster_finds_the_same_although_a_worker_dies(tmp_path, on_one_job):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        running = ThreadPoolExecutor().submit(
            poolcheck, tmp_path, *RUN, "--scheduler", cluster.scheduler_address
        )
        prefixes = cluster.scheduler.task_prefixes
        wait_until(lambda: running.done() or any("local_server" in name for name in list(prefixes)))
        psutil.Process(cluster.workers[0].pid).kill()
        assert essence(running.result()) == on_one_job


@pytest.mark.slow
def test_a_campaign_goes_on_past_its_suites(tmp_path):
    ran = poolcheck(
        tmp_path,
        "run",
        "-b",
        mutant("plain"),
        "--suite=regressions",
        "--minutes=0.1",
        "--profile=quick",
    )
    assert (ran.status, ran.report["complete"]) == (0, True)
    assert ran.counts["pass"] > 100


@pytest.mark.parametrize("number", slow_after(1, [signal.SIGINT, signal.SIGTERM]))
def test_a_signal_leaves_an_incomplete_report_and_no_process(tmp_path, number):
    body = "    open('called', 'a').write('.')\n    return plain.forward(case, x)"
    spec = backend_file(tmp_path, f"def pool(case, x):\n{body}")
    command = [*COMMAND, "run", "-b", spec, "--minutes=10", "--jobs=2", "--json=report.json"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        called = tmp_path / "called"
        wait_until(lambda: process.poll() or (called.exists() and called.stat().st_size > 9000))
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        out, _ = process.communicate()
    report = json.loads((tmp_path / "report.json").read_text())
    assert (process.returncode, report["complete"], "incomplete" in out) == (2, False, True)
    assert report["backends"][0]["counts"]["pass"] > 0
    alive = psutil.wait_procs(children, timeout=5)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []


def test_minutes_is_a_hard_stop_within_a_task_and_keeps_what_was_judged(here):
    body = "    time.sleep(0.2)\n    return plain.forward(case, x)"
    spec = backend_file(here, f"def pool(case, x):\n{body}")
    ran = in_process("run", "-b", spec, "--suite=grid", "--op=max", "--minutes=0.15")
    assert (ran.status, "Time was up" in ran.out) == (0, True)
    assert 0 < ran.counts["pass"] <= 9 / 0.2


def test_a_log_gets_progress_the_first_failure_and_the_cost_to_declare(here, monkeypatch):
    monkeypatch.setattr(display, "_SECONDS_A_LINE", 0.5)
    monkeypatch.setattr(progress, "_SECONDS_TO_TELL", 0)
    body = "    time.sleep(0.02)\n    return plain.forward(case, x) + 1"
    spec = backend_file(here, f"def pool(case, x):\n{body}")
    ran = in_process("run", "-b", spec, "--suite=regressions", "--no-shrink")
    assert re.search(r"^\d\d:\d\d  \d+ of about \d+ cases", ran.err, re.M)
    assert "Found on" in ran.err and "give it: milliseconds = " in ran.err
