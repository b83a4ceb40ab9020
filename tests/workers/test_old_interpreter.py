"""`python=` works with the oldest Python and numpy that the manual allows."""

import subprocess

import pytest
from driving import poolcheck, program

KERNEL = """
import sys
import numpy as np

assert sys.version_info[:2] == (3, 10) and np.__version__.startswith("1.21.")

def pool(case, x):
    return x.max(axis=tuple(range(2, x.ndim)), keepdims=True, initial={start})

pool.supports = {{"op": ["global_max"], "dtype": ["float32"], "return_indices": [False]}}
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old") / "env"
    create = program("micromamba"), "create", "-q", "-y", "-p", folder, "-c", "conda-forge"
    subprocess.run([*create, "python=3.10", "pip"], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", "numpy==1.21.6"], check=True)
    return folder / "bin/python"


@pytest.mark.slow
@pytest.mark.parametrize(("start", "kinds"), [("-np.inf", []), ("0", ["value"])])
def test_a_kernel_is_judged_there(tmp_path, python, start, kinds):
    (tmp_path / "kernel.py").write_text(KERNEL.format(start=start))
    spec = f"kernel.py:pool@python={python}"
    ran = poolcheck(tmp_path, "run", "-b", spec, "--profile=quick", "--suite=search")
    assert ran.counts["pass"] > 50
    assert [finding["kind"] for finding in ran.failing] == kinds
