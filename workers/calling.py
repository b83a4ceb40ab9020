"""Running one case's program, and telling whose fault an exception is."""

from __future__ import annotations

import errno
import re
import traceback
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from poolcheck.adapters.base import Adapter, Crashed, Rejected, Unchanged, WrongType
from poolcheck.adapters.indices import as_own, in_plane
from poolcheck.adapters.program import CALL_STAGES, FILE_NAME, SETUP_STAGES, THEIRS
from poolcheck.adapters.user import User
from poolcheck.arrays import inputs
from poolcheck.arrays.guards import GUARDS, PLACEMENTS, fenced
from poolcheck.cases.case import Case
from poolcheck.errors import Unsupported, UsageError
from poolcheck.result import Array, Result
from poolcheck.workers.allocator import Allocator
from poolcheck.workers.wire import Answer, Item, Packed, pack, unpack

EVERY_PLACEMENT = 1 + len(PLACEMENTS)  # So many calls try them all.
_LIMITS_OF_THE_MACHINE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class OurFault(Exception):
    """It is the adapter's or the machine's, so it stops the run and blames no backend."""


def checksum_of(case: Case) -> int:
    """A number that looks random, and is the same in every release: pins depend on it."""
    sizes = *case.input_shape, *case.kernel, *case.stride, *case.pads, *case.output_size
    return zlib.crc32(repr(sizes).encode())


class Caller:
    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.stage = adapter, ""
        GUARDS.alignment, GUARDS.overread = adapter.alignment, adapter.overread
        self._allocator = Allocator()
        self._threads = 1

    def answers(self, items: Sequence[Item]) -> Iterator[Answer]:
        """Raises `Crashed` once nothing that this process computes can be trusted."""
        # A converter compiles many cases in one model. A shortcut runs one case of that model.
        many = [item.case for item in items if item.is_shared]
        shortcuts = self.adapter.shortcuts(many) if len(many) > 1 else {}
        for item in items:
            shortcut = shortcuts.get(item.case) if shortcuts else None
            answer = self._tried(item, shortcut)
            if self.adapter.batch > 1 and not (shortcut or item.refusal):
                # If a case is refused even alone, similar cases are kept out of later batches.
                self.adapter.refusals.note(item.case, is_refused=answer.status != "returned")
            if answer.status == "unsupported" and self.stage == "backward":
                # The forward pass has run, and is still to be judged.
                forward = self._tried(item._replace(case=item.case.replace(gradient=False)), None)
                answer = forward._replace(status="unsupported", message=answer.message)
            yield answer

    def finish(self) -> None:
        """After the last call. Raises `Crashed` if something shows only now."""
        self.adapter.finish()
        if damage := self._allocator.check_all():
            raise Crashed(damage)

    def _tried(self, item: Item, shortcut: Callable[..., Result] | None) -> Answer:
        if item.refusal:
            return Answer("unsupported", item.refusal)
        self.stage = ""
        if (threads := self.adapter.threads_for(item.case)) != self._threads:
            self.adapter.set_threads(threads)
            self._threads = threads
        try:
            answer = self._answer(item, shortcut)
        except Exception as error:
            answer = self._refusal(item.case, error)
        if damage := self._allocator.end_call() or GUARDS.damage():
            raise Crashed(damage)
        return answer

    def _answer(self, item: Item, shortcut: Callable[..., Result] | None) -> Answer:
        case, adapter = item.case, self.adapter
        widened = case.dtype == "bfloat16" and not adapter.native_bfloat16
        if case.lazy_input:
            return self._unguarded(item)
        given = _widened(item.arrays["x"]) if widened else _native(item.arrays["x"])
        others = {name: unpack(packed) for name, packed in item.arrays.items() if name != "x"}
        numbering = adapter.numbering(case) if others or case.return_indices else None
        if numbering is not None:
            others = {name: as_own(numbering, indices) for name, indices in others.items()}
        if shortcut:
            pool = self._through(shortcut, others)
        else:
            pool = self._built(case, others, given.copy())
        original, checksum = given.tobytes(), checksum_of(case)
        first: list[Packed | None] = []
        repeats = kept_input = True
        self._allocator.begin_call()
        for call in range(item.calls):
            # A placement is where a buffer lies between its guards. The first two calls share one,
            # since they must give the same answer.
            GUARDS.placement = PLACEMENTS[(checksum + max(call - 1, 0)) % len(PLACEMENTS)]
            x = given.copy() if adapter.guards_itself else _guarded(given, case.layout)
            result = pool(x)
            self.stage = "read"
            arrays = result.values, result.indices, result.gradient
            parts = [None if array is None else pack(array, item.most_cells) for array in arrays]
            first = first or parts
            if call == 1:
                repeats = parts == first or all(map(_equal, parts, first))
            kept_input = kept_input and x.tobytes() == original
        values, indices, gradient = first
        if widened:
            values, gradient = _narrowed(values), _narrowed(gradient)
        own = indices if numbering is not None else None
        if numbering is not None and indices and indices[2]:
            indices = pack(in_plane(numbering, unpack(indices)))
        sent = values, indices, gradient, own
        return Answer("returned", "", "", sent, result.declared_shape, repeats, kept_input)

    def _unguarded(self, item: Item) -> Answer:
        """To fence a sparse input, or to see that it is left alone, would take all its memory."""
        if item.case.dtype == "bfloat16" and not self.adapter.native_bfloat16:
            raise Unsupported("a sparse bfloat16 input would have to be copied")
        try:
            x = item.case.values()
        except MemoryError:
            raise Unsupported("this machine has no address space for a sparse input") from None
        result = self._built(item.case, {}, x)(x)
        self.stage = "read"
        values = pack(result.values, item.most_cells)
        return Answer("returned", "", "", (values, None, None, None), result.declared_shape)

    def _through(
        self, shortcut: Callable[..., Result], others: dict[str, Array]
    ) -> Callable[[Array], Result]:
        def pool(x: Array) -> Result:
            self.stage = "call"
            return shortcut(x, **others)

        return pool

    def _built(self, case: Case, others: dict[str, Array], x: Array) -> Callable[[Array], Result]:
        program, names = self.adapter.program(case), {**self.adapter.names, "x": x}
        program.bind(names)
        if case.gradient_layout != "contiguous":
            names["upstream"] = partial(_upstream, case, x.dtype)

        def run(stages: Sequence[str]) -> None:
            for name, array in others.items():
                names[name] = _guarded(array, case.layout)
            for self.stage in stages:
                program.run(self.stage, names)

        def pool(x: Array) -> Result:
            names["x"] = x
            run(CALL_STAGES)
            return Result(
                names["y"],
                names["indices"] if case.return_indices else None,
                names["gradient"] if case.gradient else None,
                _static(names.get("declared")),
            )

        run(SETUP_STAGES)
        return pool

    def _refusal(self, case: Case, error: Exception) -> Answer:
        name, _, text = one_line(error).partition(": ")
        if isinstance(error, Crashed):
            raise error
        if isinstance(error, Unchanged):
            return Answer("unchanged")
        if re.search(self.adapter.spoiled, text):
            sentence = self.adapter.sentence(text)
            raise Crashed(f"it spoiled the process: {name}: {sentence}") from None
        if isinstance(error, Rejected):
            return Answer("rejected", text, self.stage)
        if isinstance(error, OSError) and error.errno in _LIMITS_OF_THE_MACHINE:
            raise OurFault(f"a file cannot be written: {error}") from None
        if isinstance(error, WrongType):
            return Answer("wrong type", str(error))
        if isinstance(error, UsageError) and not isinstance(self.adapter, User):
            raise OurFault(text) from None
        theirs = self.stage in THEIRS and not _is_slip_in_program(error)
        if theirs and (missing := self.adapter.missing_kernel(case, text)):
            return Answer("unsupported", missing)
        if isinstance(error, NotImplementedError if theirs else Unsupported):
            return Answer("unsupported", text or "not implemented")
        if not theirs:
            raise OurFault(
                f"its adapter, and not the backend, failed on {case.to_dict()}: {one_line(error)}"
            ) from None
        sentence = self.adapter.sentence(text)[:1500]
        return Answer("rejected", f"{name}: {sentence}" if sentence else name, self.stage)


def _guarded(values: Array, layout: str) -> Array:
    return fenced(values if layout == "contiguous" else inputs.laid_out(values, layout))


def _upstream(case: Case, dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    return _guarded(case.upstream(tuple(shape)).astype(dtype), case.gradient_layout)


def _is_slip_in_program(error: Exception) -> bool:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_program = frame.f_code.co_filename == FILE_NAME
    return (in_program and isinstance(error, NameError | AttributeError)) or (
        isinstance(error, SyntaxError) and error.filename == FILE_NAME
    )


def _static(shape: Any) -> tuple[int, ...] | None:
    return tuple(shape) if shape and all(isinstance(side, int) for side in shape) else None


def _native(packed: Packed) -> Array:
    try:
        return unpack(packed)
    except ImportError:
        raise Unsupported("bfloat16 needs ml_dtypes in the backend's interpreter") from None


def _widened(packed: Packed) -> Array:
    """bfloat16 as float32, by bits, as this interpreter may not know the type."""
    bits: Array = np.frombuffer(packed[2] or b"", "u2").astype("u4") << 16
    return bits.view("f4").reshape(packed[0])


def _narrowed(packed: Packed | None) -> Packed | None:
    """Only if nothing is lost: otherwise the backend has returned a wider type."""
    if not packed or packed[1] != "<f4" or packed[2] is None:
        return packed
    values = unpack(packed).ravel()
    bits = np.where(values != values, np.uint32(0x7FC00000), values.view("u4"))
    return (
        packed
        if (bits & 0xFFFF).any()
        else (packed[0], "bfloat16", (bits >> 16).astype("u2").tobytes())
    )


def _equal(one: Packed | None, other: Packed | None) -> bool:
    if one is None or other is None or one[:2] != other[:2]:
        return one == other
    a, b = (_widened(p) if p[1] == "bfloat16" else unpack(p) for p in (one, other))
    return bool(((a == b) | ((a != a) & (b != b))).all())


def one_line(error: BaseException) -> str:
    whole = str(error)  # The point may come first, or after a stack trace.
    kept = whole if len(whole) < 4000 else f"{whole[:2000]} ... {whole[-2000:]}"
    text = " ".join(kept.split()).encode(errors="replace").decode()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
