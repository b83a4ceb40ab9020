"""Cases after public bug reports, and the calls that hand a backward op the wrong tensors."""

import json
import subprocess
import sys

import pytest
from driving import DATA, case_file, poolcheck

ROWS = list(map(json.loads, (DATA / "reported.jsonl").read_text().splitlines()))
TENSORFLOW = [
    pytest.param(spec, marks=pytest.mark.tensorflow)
    for spec in ("tensorflow", "tensorflow@onednn=on")
]


@pytest.mark.parametrize(
    "backend", ["torch", *TENSORFLOW, pytest.param("jax", marks=pytest.mark.jax)]
)
def test_each_reported_case_has_its_outcome(tmp_path, backend):
    rows = [row for row in ROWS if row["backend"] == backend.partition("@")[0]]
    file = case_file(tmp_path, *(row["case"] for row in rows))
    ran = poolcheck(tmp_path, "replay", file, "-b", backend, "--jobs=1")
    assert ran.outcomes == [row["outcome"] for row in rows]


# Any error passes a case with mismatched tensors, even one that a slip of ours has caused. So each
# such call is made here with the right sizes, where it must give the gradient.
WITH_THE_RIGHT_SIZES = """
import math, sys
from poolcheck.cases import geometry
from poolcheck.adapters.program import STAGES
from poolcheck.adapters.spec import parse_spec
from poolcheck.suites.tensors import block_to_refuse

adapter = parse_spec(sys.argv[1]).adapter()
adapter.load(print)
offer = adapter.offer()
drawn = (case for variant in offer.variants for case in block_to_refuse(offer, variant, 0))
for case in {(c.op, c.rank, c.mismatch.tensor): c for c in drawn if c.mismatch}.values():
    shape = geometry.output_shape(case)
    case = case.replace(mismatch=case.mismatch._replace(axis=0, size=shape[0]))
    program, names = adapter.program(case), {**adapter.names, "x": case.array()}
    program.bind(names)
    for stage in STAGES:
        program.run(stage, names)
    assert names["gradient"].shape == case.input_shape, case
    print(case.op, case.mismatch.tensor)
"""


@pytest.mark.parametrize(
    "backend", [pytest.param("torch", marks=pytest.mark.slow), "paddle", *TENSORFLOW]
)
def test_a_backward_op_takes_our_call_when_the_sizes_are_right(backend):
    command = [sys.executable, "-c", WITH_THE_RIGHT_SIZES, backend]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"max gradient", "max indices", "avg gradient"} <= set(done.stdout.splitlines())
