"""Fast pooling for numpy arrays, by the rules of the `portable` dialect. See docs/kernels.md."""

from poolcheck.kernels.backward import (
    adaptive_avg_pool_backward,
    adaptive_max_pool_backward,
    avg_pool_backward,
    global_avg_pool_backward,
    global_max_pool_backward,
    max_pool_backward,
)
from poolcheck.kernels.forward import (
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    global_avg_pool,
    global_max_pool,
    max_pool,
)
from poolcheck.kernels.fractional import fractional_max_pool, fractional_max_pool_backward
from poolcheck.kernels.lp import global_lp_pool, global_lp_pool_backward, lp_pool, lp_pool_backward
from poolcheck.kernels.precompiling import precompile
from poolcheck.kernels.scatter import max_unpool, max_unpool_backward
from poolcheck.kernels.threads import set_num_threads

__all__ = [
    "adaptive_avg_pool",
    "adaptive_avg_pool_backward",
    "adaptive_max_pool",
    "adaptive_max_pool_backward",
    "avg_pool",
    "avg_pool_backward",
    "fractional_max_pool",
    "fractional_max_pool_backward",
    "global_avg_pool",
    "global_avg_pool_backward",
    "global_lp_pool",
    "global_lp_pool_backward",
    "global_max_pool",
    "global_max_pool_backward",
    "lp_pool",
    "lp_pool_backward",
    "max_pool",
    "max_pool_backward",
    "max_unpool",
    "max_unpool_backward",
    "precompile",
    "set_num_threads",
]
