"""Loads and stores of the code being emitted."""

from __future__ import annotations

from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import config
from numba.core.codegen import get_host_cpu_features

from poolcheck.kernels.native.values import (
    INT32,
    INT64,
    Operand,
    Type,
    Value,
    as_value,
    bits_of,
    builder,
    intrinsic,
    is_float,
    shuffle,
)

# One register with AVX-512. LLVM splits it in two for AVX2 and in four for Arm.
VECTOR_BYTES = 64
REGISTER_BYTES = 32  # For steps that hold many vectors at once, or whose rows are short.

_BYTE = ir.IntType(8)


@cache
def has_avx512() -> bool:
    return "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features())


class Pointer:
    """An address of cells, at any alignment. Lanes outside a mask are never touched."""

    def __init__(self, raw: Any, element: Type, lanes: int = 0) -> None:
        self.raw, self.element = raw, element
        self.lanes = lanes or 8 * VECTOR_BYTES // bits_of(element)

    @classmethod
    def at(cls, address: Value, element: Type = INT64, lanes: int = 0) -> Pointer:
        return cls(builder.get().inttoptr(address.raw, element.as_pointer()), element, lanes)

    @classmethod
    def on_stack(cls, element: Type, cells: int) -> Pointer:
        with builder.get().goto_entry_block():
            raw = builder.get().alloca(element, cells)
        raw.align = VECTOR_BYTES
        return cls(raw, element)

    def __add__(self, cells: Operand) -> Pointer:
        return Pointer(builder.get().gep(self.raw, [as_value(cells).raw]), self.element, self.lanes)

    @property
    def address(self) -> Value:
        return Value(builder.get().ptrtoint(self.raw, INT64))

    def otherwise(self, condition: Value, other: Pointer) -> Pointer:
        """This address if the condition holds, and else the other."""
        return Pointer(
            builder.get().select(condition.raw, self.raw, other.raw), self.element, self.lanes
        )

    def __getitem__(self, cell: Operand) -> Value:
        return Value(builder.get().load((self + cell).raw, align=1))

    def __setitem__(self, cell: Operand, value: Value) -> None:
        builder.get().store(value.raw, (self + cell).raw, align=1)

    def atomic(self, operation: str, operand: Operand) -> Value:
        """Change the cell, and give what it held."""
        return Value(
            builder.get().atomic_rmw(operation, self.raw, as_value(operand).raw, "seq_cst")
        )

    def atomic_load(self) -> Value:
        return Value(builder.get().load_atomic(self.raw, "seq_cst", 8))

    def replace_zero(self, value: Value) -> Value:
        """Whether the cell held 0, and now holds the value."""
        outcome = builder.get().cmpxchg(self.raw, INT64(0), value.raw, "seq_cst")
        return Value(builder.get().extract_value(outcome, 1))

    def clear(self, cells: Value) -> None:
        start, size = Pointer.at(self.address, _BYTE).raw, cells * (bits_of(self.element) // 8)
        intrinsic("llvm.memset.p0.i64", ir.VoidType(), start, _BYTE(0), size.raw, ir.IntType(1)(0))

    def load(self, mask: Value | None = None, fill: Operand = 0) -> Value:
        address, vector = self._as_vector()
        if mask is None:
            return Value(builder.get().load(address, align=1))
        others = as_value(fill, self.element).broadcast(self.lanes)
        return Value(
            intrinsic(self._masked("load"), vector, address, INT32(1), mask.raw, others.raw)
        )

    def load_spaced(self, gap: Operand, count: int, mask: Value | None = None) -> list[Value]:
        return [(self + as_value(gap) * n).load(mask) for n in range(count)]

    def store(self, vector: Value, mask: Value | None = None) -> None:
        """`mask` is of the first so many lanes."""
        address, _ = self._as_vector()
        if mask is None:
            builder.get().store(vector.raw, address, align=1)
        elif has_avx512():
            intrinsic(self._masked("store"), ir.VoidType(), vector.raw, address, INT32(1), mask.raw)
        else:
            self._store_in_pieces(vector, mask)

    def _store_in_pieces(self, vector: Value, mask: Value) -> None:
        """A piece for each bit of the lane count. AMD's AVX2 masked store takes tens of cycles."""
        emit, word = builder.get(), ir.IntType(self.lanes)
        count = Value(emit.ctpop(emit.bitcast(mask.raw, word))).to(INT64, signed=False)
        width = self.lanes
        while width:
            wanted = (count & width) > 0
            piece = Pointer((self + (count & -2 * width)).raw, self.element, width)
            with emit.if_then(wanted.raw):
                piece.store(shuffle(vector, vector, range(width)))
            if width < vector.lanes:
                halves = (shuffle(vector, vector, range(at, at + width)) for at in (width, 0))
                vector = Value(emit.select(wanted.raw, *(half.raw for half in halves)))
            width //= 2

    def prefetch(self, bytes_ahead: Value) -> None:
        """Fetch a line into the second-level cache, which allows the most misses at a time."""
        start = builder.get().bitcast(self.raw, _BYTE.as_pointer())
        address = builder.get().gep(start, [bytes_ahead.raw])
        intrinsic("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(2), INT32(1))

    def _as_vector(self) -> tuple[Any, Type]:
        vector = ir.VectorType(self.element, self.lanes)
        return builder.get().bitcast(self.raw, vector.as_pointer()), vector

    def _masked(self, access: str) -> str:
        kind = "f" if is_float(self.element) else "i"
        return f"llvm.masked.{access}.v{self.lanes}{kind}{bits_of(self.element)}.p0"
