"""Loops, branches and variables of the code being emitted.

The body of `for i in loop(...)` runs once in Python, and what it emits is the loop's body.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from llvmlite import ir

from poolcheck.kernels.native.values import INT32, Operand, Value, as_value, builder, vector_of


class Variable:
    """A value that changes from one turn of a loop to the next."""

    def __init__(self, initial: Operand) -> None:
        value = as_value(initial)
        with builder.get().goto_entry_block():
            self._slot = builder.get().alloca(value.raw.type)
        self.set(value)

    def get(self) -> Value:
        return Value(builder.get().load(self._slot))

    def set(self, value: Operand) -> None:
        builder.get().store(as_value(value).raw, self._slot)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with builder.get().if_then(condition.raw):
        yield


def both_ways(condition: Value, likely: bool | None = None) -> Iterator[bool]:
    """Emit the body twice, once for each outcome, which it then knows at compile time."""
    with builder.get().if_else(condition.raw, likely) as branches:
        for outcome, branch in zip((True, False), branches, strict=True):
            with branch:
                yield outcome


def specialised(number: Value, choices: Iterable[int]) -> Iterator[int]:
    """Emit the body once for each choice. None of them runs if the number is another."""
    emit = builder.get()
    after = emit.append_basic_block()
    switch = emit.switch(number.raw, after)
    for choice in choices:
        block = emit.append_basic_block()
        switch.add_case(choice, block)
        emit.position_at_end(block)
        yield choice
        emit.branch(after)
    emit.position_at_end(after)


@contextmanager
def as_long_as(condition: Callable[[], Value]) -> Iterator[None]:
    emit = builder.get()
    head, body, after = (emit.append_basic_block() for _ in range(3))
    emit.branch(head)
    emit.position_at_end(head)
    emit.cbranch(condition().raw, body, after)
    emit.position_at_end(body)
    yield
    # Most loops here make a few turns, so LLVM's unrolling would only add set-up and compile time.
    hints = ir.MDValue(emit.module, [], name=str(len(emit.module.metadata)))
    hints.operands = (hints, emit.module.add_metadata(["llvm.loop.disable_nonforced"]))
    emit.branch(head).set_metadata("llvm.loop", hints)
    emit.position_at_end(after)


def loop(start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
    counter = Variable(start)
    with as_long_as(lambda: counter.get() < stop):
        current = counter.get()
        yield current
        counter.set(current + step)


def uneven_loop(stop: Value) -> Iterator[tuple[Value, Variable]]:
    """A loop from 0 whose body says how far to go on."""
    counter = Variable(0)
    with as_long_as(lambda: counter.get() < stop):
        current, step = counter.get(), Variable(1)
        yield current, step
        counter.set(current + step.get())


def first_lanes(count: Value, lanes: int) -> Value:
    """A mask of the first `count` lanes."""
    return vector_of(range(lanes)) < count.to(INT32)


def vectors(count: Value, lanes: int) -> Iterator[tuple[Value, Value | None]]:
    """Cover `count` cells: offsets of whole vectors, then of a last part with its mask."""
    whole = count & -lanes
    for offset in loop(0, whole, lanes):
        yield offset, None
    with when(whole < count):
        yield whole, first_lanes(count - whole, lanes)
