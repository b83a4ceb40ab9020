"""What a GPU does to a run, shown with a fake device: one bad access spoils all later calls."""

import os

import pytest
from driving import case_file, line, poolcheck, slow_after

ILLEGAL = "CUDA error: an illegal memory access was encountered"
ASSERTION = "CUDA error: device-side assert triggered"

PLUG_IN = """
import os
import numpy as np
from poolcheck.adapters.base import Adapter, Option
from poolcheck.adapters.program import Program

class Device:
    def __init__(self):
        self.owner, self.spoiled = os.getpid(), False

    def max_pool(self, x, kernel, error):
        if os.getpid() != self.owner:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        if kernel < 1:
            raise ValueError("the kernel must be above 0")
        self.spoiled |= kernel == 3
        if self.spoiled:
            raise RuntimeError(error)
        return np.lib.stride_tricks.sliding_window_view(x, kernel, -1).max(-1)

__version__ = "1"

class Fake(Adapter):
    modules = ("fake_gpu",)
    options = {"error": Option("")}
    setup = "import fake_gpu\\ndevice = fake_gpu.Device()"
    supports = {"op": ["max"], "rank": [1], "stride": [1], "dilation": [1], "pads": [0]}
    lacks = {"it has only the plainest": ["auto_pad or ceil mode or indices or unbatched"]}
    spoiled = Adapter.spoiled + "|the ring has hung"
    forks = False

    def program(self, case):
        values = {"kernel": case.kernel[0], "error": self.chosen["error"]}
        return Program(call="y = device.max_pool(x, $kernel, $error)", values=values)

class Compiler(Fake):
    batch, milliseconds = 8, 600

    def shortcuts(self, cases):
        if any(case.kernel == (3,) for case in cases):
            os.abort()
        return {}
"""

TORCH_OPS = f"""
import torch.nn.functional as F

spoiled = False

def max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices):
    global spoiled
    spoiled |= kernel_size == [3]
    if spoiled:
        raise RuntimeError({ILLEGAL!r})
    return F.max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)
"""


def pools(*kernels):
    return [line("max", [n, 5, 2, 4, 3], kernel) for n, kernel in enumerate(kernels)]


@pytest.fixture
def replay(tmp_path):
    """With the fake device installed as the plug-in `fake`."""
    site = tmp_path / "site"
    (info := site / "fake_gpu-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: fake_gpu\nVersion: 1\n")
    points = "fake = fake_gpu:Fake", "compiler = fake_gpu:Compiler"
    (info / "entry_points.txt").write_text("\n".join(["[poolcheck.backends]", *points]))
    (site / "fake_gpu.py").write_text(PLUG_IN)
    environment = os.environ | {"PYTHONPATH": str(site), "CUDA_VISIBLE_DEVICES": ""}

    def run(backend, *cases):
        listed = case_file(tmp_path, *cases)
        return poolcheck(tmp_path, "replay", listed, "-b", backend, "-j", 1, env=environment)

    return run


@pytest.mark.parametrize("error", slow_after(1, [ILLEGAL, ASSERTION, "the ring has hung"]))
def test_a_spoiled_process_is_a_memory_finding_and_the_next_case_gets_a_new_one(replay, error):
    ran = replay(f"fake@error={error}", *pools(2, 3, 2, 0, 4))
    assert ran.outcomes == ["pass", "fail", "pass", "pass", "pass"]
    (finding,) = ran.failing
    assert (finding["kind"], finding["severity"]) == ("crash", "memory")
    assert error in finding["detail"]


def test_a_death_in_a_shared_model_is_put_down_to_no_case_of_it(replay):
    ran = replay(f"compiler@error={ILLEGAL}", *pools(2, 4, 3, 2, 5, 1))
    assert ran.outcomes == ["pass", "pass", "fail", "pass", "pass", "pass"]
    assert [(f["case"]["kernel"], f["earlier"]) for f in ran.failing] == [([3], [])]


def test_an_illegal_access_is_no_way_to_refuse_an_invalid_case(replay):
    ran = replay(f"fake@error={ILLEGAL}", line("max", [1, 2], 3))
    assert [finding["severity"] for finding in ran.failing] == ["memory"]


@pytest.mark.slow
def test_the_same_holds_for_a_library_with_torchs_signatures(replay, tmp_path):
    (tmp_path / "ops.py").write_text(TORCH_OPS)
    ran = replay("torch@ops=ops.py", *pools(2, 3, 2))
    assert ran.outcomes == ["pass", "fail", "pass"]
    assert [finding["severity"] for finding in ran.failing] == ["memory"]


def test_a_missing_device_is_the_users_slip(replay):
    ran = replay("torch@device=cuda", *pools(2))
    assert ran.status == 2
    assert "device cuda is not available" in ran.err
