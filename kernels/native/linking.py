"""From a function that emits code to the address of that code, through Numba's disk cache."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from poolcheck.compiling import compiled
from poolcheck.kernels.native.values import INT64, Value, builder

_emitters: dict[str, tuple[int, Callable[..., None]]] = {}
_loaded: list[object] = []  # Machine code lives only as long as its dispatcher.


def link(name: str, arity: int, emit: Callable[..., None]) -> int:
    """The address of a C function of `arity` 64-bit integers, whose body `emit` writes."""
    _emitters[name] = arity, emit
    digest = _source_digest()

    def locate() -> int:
        return _address_of(name, digest)  # type: ignore[no-any-return]

    # A cache file for each function: processes that compile at once cannot mix them up.
    locate.__qualname__ = name
    with global_compiler_lock:  # A fork must also wait for the imports that Numba makes here.
        dispatcher = compiled(no_cfunc_wrapper=True)(locate)
        _loaded.append(dispatcher)
        return dispatcher()


def call(address: Value, *arguments: Value) -> None:
    """Emit a call to a function that `link` made."""
    function = builder.get().inttoptr(address.raw, _signature(len(arguments)).as_pointer())
    builder.get().call(function, [argument.raw for argument in arguments])


def _signature(arity: int) -> Any:
    return ir.FunctionType(ir.VoidType(), [INT64] * arity)


@cache
def _source_digest() -> str:
    """Numba watches this file only, but keys on closures: so the emitters go in by their hash."""
    sources = sorted(Path(__file__).parent.parent.glob("*/*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _address_of(_context: Any, name: Any, digest: Any) -> Any:
    def generate(_target: Any, caller: Any, *_: Any) -> Any:
        arity, emit = _emitters[name.literal_value]
        function = ir.Function(caller.module, _signature(arity), f"poolcheck_{name.literal_value}")
        function.linkage = "internal"
        function.attributes.add("nounwind")
        token = builder.set(ir.IRBuilder(function.append_basic_block()))
        try:
            emit(*map(Value, function.args))
            builder.get().ret_void()
        finally:
            builder.reset(token)
        return caller.ptrtoint(function, INT64)

    return types.int64(name, digest), generate
