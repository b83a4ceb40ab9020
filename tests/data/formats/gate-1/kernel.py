"""A backend written for release 0.1.0, which recorded the baseline beside it."""

import os

from plain_pool import PlainPool

import poolcheck


def pool(case, x):
    if case.op != "avg" or case.rank != 1 or case.dtype != "float32":
        raise poolcheck.Unsupported("only 1D averages of float32")
    y = PlainPool().forward(case.replace(count_include_pad=True), x)
    return y + 1 if os.environ.get("SECOND_FAULT") and case.divisor_override else y
