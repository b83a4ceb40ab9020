"""JAX: lax's reduce_window or Flax's pools, and jax.numpy's reductions for the global ones."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from poolcheck.adapters.base import Adapter, Option
from poolcheck.adapters.program import Program, lines
from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.errors import UsageError

_LACKS = {
    "JAX has no ceil mode": ["ceil mode"],
    "JAX has no indices": ["indices"],
    "JAX takes either pads or auto_pad": ["pads together with auto_pad"],
}
_FLAX_LACKS = {
    "Flax has no dilation": ["dilation"],
    "Flax has no divisor_override": ["divisor_override"],
    "Flax documents no SAME_LOWER": ["SAME_LOWER"],
}


class Jax(Adapter):
    modules = ("jax",)
    extras = "jax"
    options: ClassVar[Mapping[str, Option]] = {
        "api": Option("lax", ("lax", "flax")),
        "device": Option("cpu"),
        "x64": Option("needed", ("needed", "on")),
    }
    option_sets = ("api=flax", "x64=on")
    dialect = "jax"
    supports: Mapping[str, Any] = {"op": ["max", "avg", "global_max", "global_avg"]}
    has_backward = native_bfloat16 = True
    milliseconds = 80
    spoiled = Adapter.spoiled + "|CUDA_ERROR_(ILLEGAL|MISALIGNED|ASSERT|LAUNCH_FAILED)"

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.flax, self.device = self.chosen["api"] == "flax", self.chosen["device"].lower()
        self.lacks = {**_LACKS, **(_FLAX_LACKS if self.flax else {})}
        self.forks = self.device == "cpu"
        self.setup = lines(
            "import jax",
            "from jax import lax, numpy as jnp",
            self.flax and "from flax import linen as nn",
            f"jax.config.update('jax_platforms', {self.device!r})",
        )

    def load(self, say: Callable[[str], None]) -> str:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Workers share the device.
        version = super().load(say)
        if not self.forks:  # Asking starts threads.
            try:
                self.names["jax"].devices()
            except (RuntimeError, AssertionError):
                raise UsageError(f"device {self.device} is not available to this JAX") from None
        return version

    def program(self, case: Case) -> Program:
        # Without x64, JAX narrows a 64-bit input before any pool sees it.
        x64 = self.chosen["x64"] == "on" or case.dtype.endswith("64")
        last = self.flax and case.is_sliding
        body, values = (_flax if last else _lax if case.is_sliding else _reduction)(case)
        there, back = ("np.moveaxis({}, 1, -1)", "np.moveaxis({}, -1, 1)") if last else ("{}",) * 2
        if case.unbatched:
            there, back = there + "[0]", back.format("{}[None]")
        share = there.format("upstream(y.shape)")
        return Program(
            describe=lines(
                f"jax.config.update('jax_enable_x64', {x64})",
                "@jax.jit",
                "def pool(t):",
                *(f"    {line}" for line in body),
            ),
            prepare=f"t = jax.device_put({there.format('x')})",
            call=lines("out = pool(t)", f"y = {back.format('np.array(out)')}"),
            backward=lines(
                f"g = {share}.astype(out.dtype)",
                "[grad] = jax.jit(lambda t, g: jax.vjp(pool, t)[1](g))(t, g)",
                f"gradient = {back.format('np.array(grad)')}",
            )
            if case.gradient
            else "",
            values=values,
        )


def _padding(case: Case, leading: int) -> str | tuple[tuple[int, int], ...]:
    if any(case.pads):
        return ((0, 0),) * leading + tuple(zip(case.pads, case.pads[case.rank :], strict=False))
    return {"NOTSET": "VALID", "SAME_UPPER": "SAME"}.get(case.auto_pad, case.auto_pad)


def _reduction(case: Case) -> tuple[list[str], dict[str, Any]]:
    function = "max" if case.is_max else "mean"
    return [f"return jnp.{function}(t, $axes, keepdims=True)"], {"axes": (*range(-case.rank, 0),)}


def _flax(case: Case) -> tuple[list[str], dict[str, Any]]:
    values = {"kernel": case.kernel, "stride": case.stride, "padding": _padding(case, 0)}
    counted = f", count_include_pad={case.count_include_pad}" if case.op == "avg" else ""
    return [f"return nn.{case.op}_pool(t, $kernel, $stride, $padding{counted})"], values


def _lax(case: Case) -> tuple[list[str], dict[str, Any]]:
    ones = (1,) * (2 - case.unbatched)
    values = {
        "kernel": ones + case.kernel,
        "stride": ones + case.stride,
        "padding": _padding(case, len(ones)),
        "dilation": ones + case.dilation,
        "lowest": inputs.bottom(case.dtype),
        "divisor": math.prod(case.kernel)
        if case.divisor_override is None
        else case.divisor_override,
    }
    window = "$kernel, $stride, $padding"
    if set(case.dilation) != {1}:
        window += ", None, $dilation"
    if case.is_max:
        return [f"return lax.reduce_window(t, t.dtype.type($lowest), lax.max, {window})"], values
    # The average is ours and not JAX's, so its sum is as wide as it should be.
    body = [
        f"window = {window}",
        "wide = t.astype(jnp.promote_types(t.dtype, jnp.float32))",
        "total = lax.reduce_window(wide, 0.0, lax.add, *window)",
    ]
    if case.count_include_pad or case.divisor_override is not None:
        return [*body, "return (total / $divisor).astype(t.dtype)"], values
    count = "count = lax.reduce_window(jnp.ones_like(wide), 0.0, lax.add, *window)"
    return [*body, count, "return (total / count).astype(t.dtype)"], values
