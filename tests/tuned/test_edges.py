"""Slips that only the cases at the limit, the exact sums or the runs of a reused operator show."""

import math

import pytest
from driving import DATA, poolcheck

from poolcheck.cases.space import Space
from poolcheck.ops import Variant
from poolcheck.suites import limits

RIGHT = (DATA / "tuned/row_fast_path.c").read_text().replace("(fast || j < W)", "j < W")
START = "  int fast ="
# It keeps the distance between pixels for as long as the plane has the same size.
STALE = """
  static int64_t last_h, last_w, step;
  if (H != last_h || W != last_w || p->kernel[0] != 3 || C < 8 || step < 8) step = C;
  last_h = H, last_w = W;
"""
SLIPS = {
    "width + stride overflows an int32": (
        (START, f"  if ((int32_t)(W + p->stride[1]) < 0) *(volatile int *)0 = 0;\n{START}"),
    ),
    "it divides by n + 1 from 64x64": (("v = sum / k;", "v = sum / (k + (k >= 4096));"),),
    "a reused operator ignores new channels": (
        (START, STALE + START),
        ("+ j) * C + c]", "+ j) * (step < C ? step : C) + c]"),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("slip", [None, *SLIPS])
def test_the_quick_grid_finds_it(tmp_path, slip):
    source = RIGHT
    for old, new in SLIPS.get(slip, ()):
        assert old in source
        source = source.replace(old, new)
    (tmp_path / "kernel.c").write_text(source)
    run = "run", "-b", "kernel.c", "--profile=quick", "--suite=grid", "--op=avg", "--no-shrink"
    assert poolcheck(tmp_path, *run).status == bool(slip)


def test_a_long_window_has_its_maximum_before_the_last_taps():
    offer = {"op": ["max"], "rank": [2], "dtype": ["int16"]}
    (case,) = limits.long_window_block(Space.of(offer).as_offer(), Variant("max"), 0)
    planes = case.values().reshape(case.input_shape[1], -1)
    assert planes.shape[1] == math.prod(case.kernel) > 2**16
    assert (planes[:, : 2**16].max(1) > planes[:, 2**16 :].max(1)).any()
