"""Workers on other Pythons and compilers, and what a killed run leaves behind."""

import os
import signal
import subprocess

import psutil
import pytest
from driving import COMMAND, backend_file, case_file, line, poolcheck, program, wait_until

CASE = line("max", [1, 2], 1)
OVERRUNS = """
import ctypes
def pool(case, x):
    y = x.copy()
    ctypes.memset(y.ctypes.data + y.nbytes, 0, 1)
    return y
"""


def is_caught(folder, **variables):
    spec = backend_file(folder, OVERRUNS)
    replay = "replay", case_file(folder, CASE), "-b", spec, "--no-shrink", "-j1"
    ran = poolcheck(folder, *replay, env=os.environ | variables)
    return ran.status == 1 and "writes past the end" in ran.failing[0]["detail"]


def test_memory_is_guarded_on_a_python_without_memfd_create(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os\ndel os.memfd_create\n")
    assert is_caught(tmp_path, PYTHONPATH=str(tmp_path))


@pytest.mark.parametrize("compiler", ["gcc -fsanitize=address", "aarch64-linux-gnu-gcc"])
def test_a_compiler_that_is_meant_for_a_kernel_does_not_spoil_the_allocator(tmp_path, compiler):
    program(compiler.split()[0])
    assert is_caught(tmp_path, CC=compiler)


@pytest.mark.parametrize("workers", ["spawn", "fork"])
def test_sigkill_leaves_no_child_of_the_kernel(tmp_path, workers):
    source = """
import subprocess
def pool(case, x):
    child = subprocess.Popen(["sleep", "60"])
    open("pid", "w").write(str(child.pid))
    os.rename("pid", "child")
    child.wait()
"""
    spec = f"{backend_file(tmp_path, source)}@workers={workers}"
    command = [*COMMAND, "replay", case_file(tmp_path, CASE), "-b", spec, "-j1"]
    with subprocess.Popen(command, cwd=tmp_path) as run:
        wait_until(lambda: run.poll() or (tmp_path / "child").exists())
        child = psutil.Process(int((tmp_path / "child").read_text()))
        run.send_signal(signal.SIGKILL)
    alive = psutil.wait_procs([child], timeout=10)[1]
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
