"""Scalars and vectors of the code being emitted, with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeAlias

from llvmlite import ir

Type: TypeAlias = Any
Operand: TypeAlias = "Value | float"

builder: ContextVar[Any] = ContextVar("builder")

INT32, INT64 = ir.IntType(32), ir.IntType(64)


def is_float(element: Type) -> bool:
    return not isinstance(element, ir.IntType)


def bits_of(element: Type) -> int:
    if is_float(element):
        return 32 if element == ir.FloatType() else 64
    return int(element.width)


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[[Value, Operand], Value]:
    def apply(left: Value, right: Operand) -> Value:
        name = on_floats if is_float(left.element) else on_integers
        return Value(getattr(builder.get(), name)(*_matched(left, right)))

    return apply


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def apply(left: Value, right: Operand) -> Value:
        name = "fcmp_ordered" if is_float(left.element) else "icmp_signed"
        return Value(getattr(builder.get(), name)(symbol, *_matched(left, right)))

    return apply


class Value:
    """A scalar or a vector. Integers are signed, and a scalar beside a vector is broadcast."""

    def __init__(self, raw: Any) -> None:
        self.raw = raw
        self.lanes: int = getattr(raw.type, "count", 0)
        self.element: Type = raw.type.element if self.lanes else raw.type

    __add__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __mul__ = _arithmetic("mul", "fmul")
    __truediv__ = _arithmetic("", "fdiv")
    __floordiv__ = _arithmetic("udiv")  # Only counts are divided, and they are never negative.
    __mod__ = _arithmetic("urem")
    __and__ = _arithmetic("and_")
    __or__ = _arithmetic("or_")
    __xor__ = _arithmetic("xor")
    __lshift__ = _arithmetic("shl")
    __rshift__ = _arithmetic("ashr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")

    def __neg__(self) -> Value:
        return Value(builder.get().neg(self.raw))

    def __invert__(self) -> Value:
        return Value(builder.get().not_(self.raw))

    def __bool__(self) -> bool:
        raise TypeError("a Value is known only when the code runs: use `when` or `select`")

    def within(self, stop: Operand) -> Value:
        """Whether 0 <= self < stop, in one unsigned comparison."""
        return Value(builder.get().icmp_unsigned("<", *_matched(self, stop)))

    def constant(self, number: float) -> Value:
        """A number of the same type, in as many lanes."""
        return as_value(number, self.element).broadcast(self.lanes)

    def is_nan(self) -> Value:
        return unordered(self, self)

    def to(self, element: Type, *, signed: bool = True) -> Value:
        """The same number in another type."""
        if is_float(self.element) and is_float(element):
            name = "fpext" if bits_of(element) > bits_of(self.element) else "fptrunc"
        elif is_float(self.element):
            name = "fptosi"
        elif is_float(element):
            name = "sitofp" if signed else "uitofp"
        elif bits_of(element) < bits_of(self.element):
            name = "trunc"
        else:
            name = "sext" if signed else "zext"
        return self._cast(name, element)

    def view(self, element: Type) -> Value:
        """The same bits as another type."""
        return self._cast("bitcast", element)

    def packed(self, element: Type) -> Value:
        """The same bits in as many lanes of another width as they fill."""
        lanes = self.lanes * bits_of(self.element) // bits_of(element)
        return Value(builder.get().bitcast(self.raw, ir.VectorType(element, lanes)))

    def _cast(self, name: str, element: Type) -> Value:
        target = ir.VectorType(element, self.lanes) if self.lanes else element
        return Value(getattr(builder.get(), name)(self.raw, target))

    def broadcast(self, lanes: int) -> Value:
        if self.lanes == lanes:
            return self
        blank = ir.Constant(ir.VectorType(self.element, lanes), None)
        first = Value(builder.get().insert_element(blank, self.raw, INT32(0)))
        return shuffle(first, first, [0] * lanes)


def as_value(operand: Operand, element: Type = INT64) -> Value:
    return operand if isinstance(operand, Value) else Value(ir.Constant(element, operand))


def _matched(left: Operand, right: Operand) -> tuple[Any, Any]:
    typed = [operand for operand in (left, right) if isinstance(operand, Value)]
    element = typed[0].element if typed else INT64
    lanes = max((operand.lanes for operand in typed), default=0)
    first, second = (as_value(each, element).broadcast(lanes).raw for each in (left, right))
    return first, second


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    first, second = (Value(raw) for raw in _matched(if_true, if_false))
    lanes = max(condition.lanes, first.lanes)
    return Value(
        builder.get().select(condition.raw, first.broadcast(lanes).raw, second.broadcast(lanes).raw)
    )


def intrinsic(name: str, result: Type, *arguments: Any) -> Any:
    module = builder.get().module
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = module.globals.get(name) or ir.Function(module, signature, name)
    return builder.get().call(function, arguments)


def math_call(name: str, *vectors: Value) -> Value:
    """One of LLVM's functions of float vectors, such as "sqrt"."""
    first = vectors[0]
    full_name = f"llvm.{name}.v{first.lanes}f{bits_of(first.element)}"
    return Value(intrinsic(full_name, first.raw.type, *[vector.raw for vector in vectors]))


def any_lane(mask: Value) -> Value:
    return ~Value(builder.get().bitcast(mask.raw, ir.IntType(mask.lanes))).equals(0)


def unordered(left: Value, right: Value) -> Value:
    """Whether either is NaN."""
    return Value(builder.get().fcmp_unordered("uno", left.raw, right.raw))


def smaller(left: Value, right: Operand) -> Value:
    return select(left < right, left, right)


def larger(left: Value, right: Operand) -> Value:
    """The right one if either is NaN, as in x86's maximum instruction."""
    return select(left > right, left, right)


def vector_of(numbers: Iterable[int], element: Type = INT32) -> Value:
    constants = [element(number) for number in numbers]
    return Value(ir.Constant(ir.VectorType(element, len(constants)), constants))


def shuffle(left: Value, right: Value, lanes: Iterable[int]) -> Value:
    """Pick lanes, known at compile time, from the two vectors laid end to end."""
    return Value(builder.get().shuffle_vector(left.raw, right.raw, vector_of(lanes).raw))


def permute(vector: Value, lanes: Value) -> Value:
    """Pick lanes known only at run time. LLVM makes this one instruction where there is one."""
    emit, picked = builder.get(), vector.raw
    for lane in map(INT32, range(vector.lanes)):
        cell = emit.extract_element(vector.raw, emit.extract_element(lanes.raw, lane))
        picked = emit.insert_element(picked, cell, lane)
    return Value(picked)


def unzip(left: Value, right: Value) -> tuple[Value, Value]:
    """The even and the odd lanes of two vectors laid end to end."""
    evens, odds = (shuffle(left, right, range(odd, 2 * left.lanes, 2)) for odd in (0, 1))
    return evens, odds


def exchanged(left: Value, right: Value, block: int) -> tuple[Value, Value]:
    """The two vectors, once the odd blocks of the left and the even ones of the right swap."""
    firsts = [lane + left.lanes - block if lane & block else lane for lane in range(left.lanes)]
    return shuffle(left, right, firsts), shuffle(left, right, [lane + block for lane in firsts])
