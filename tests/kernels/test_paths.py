"""Every tuned path is right, and the random cases here reach it."""

import math
from itertools import cycle, product

from hypothesis import given

from poolcheck import Case, expected, kernels
from poolcheck.cases.fields import Quantization
from poolcheck.kernels.steps.catalogue import specialisations
from poolcheck.suites.strategies import cases

RELEASED = ("max", "avg", "adaptive_max", "adaptive_avg", "global_max", "global_avg")
POWERS = (2, 1, 3, 4, 0.5, 2.5, 7, math.inf)


def test_random_pools_conform_in_every_specialisation(
    check, check_quantised, check_lp, programs, random_cases
):
    for case in random_cases(seed=0, count=2500):
        check(case)
    for case in random_cases(seed=1, count=700):
        check_quantised(case)
    for _ in range(6):  # Sums that float32 cannot hold.
        check_quantised(Case("global_avg", (1, 1, 70_000)))
    for dtype, channels, stride in product(("int8", "uint8"), (40, 70), (1, 9)):
        check(
            Case(
                "max",
                (1, channels, 99),
                dtype,
                kernel=(31,),
                stride=(stride,),
                layout="channels_last",
            )
        )
    for case, p in zip(random_cases(2, 500, ("avg",) * 4 + ("global_avg",)), cycle(POWERS)):
        check_lp(case, p)
    for op in "max", "avg":
        case = Case(op, (1, 3, 70), "int16", fill="scattered", kernel=(9,))
        case = case.replace(quantization=Quantization(1.0, 5, 1.0, 5))
        y = getattr(kernels, f"{op}_pool")(case.array(), 9, quantization=case.quantization)
        assert (y == expected(case).values).all()  # An odd window has no ties.
    taken = {step for program in programs for step in program.path}
    assert set(specialisations()) - taken == set()


def test_the_cases_of_the_search_conform(check):
    @given(cases(ops=RELEASED))
    def conforms(case):
        if getattr(case, "quantization", None) is None:
            check(case)

    conforms()
