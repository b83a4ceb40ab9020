"""Finding out what a backend offers, by asking it.

A kernel may have no `supports`, and raise `Unsupported` for all but 2D float32 maxima. Nearly all
drawn cases are then wasted. So we look for one plain case of each op, rank and type that it takes,
and change one thing at a time. What it always turns down is left out of a second round of cases.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from poolcheck.arrays import inputs
from poolcheck.cases.case import Case
from poolcheck.cases.fields import Quantization
from poolcheck.cases.space import PRESENCES, Space
from poolcheck.features.of_case import features
from poolcheck.features.region import Clause
from poolcheck.ops import DEFAULT_OPS, OPS, Variant
from poolcheck.runner.allowance import Question
from poolcheck.runner.asking import Asker
from poolcheck.suites.axes import MODES, Mode, sliding_case
from poolcheck.suites.choices import Choices, choices_in
from poolcheck.suites.sizes import whole_case
from poolcheck.workers.backend import Backend
from poolcheck.workers.process import Stopped

_KEYS = (
    *("op", "rank", "dtype", "layout", "auto_pad", "ceil_mode", "count_include_pad"),
    *("return_indices", "divisor_override", "unbatched", "gradient", "p", "quantization"),
)
_NUMBERS = ("kernel", "stride", "dilation", "pads", "output_size")
_LARGE = 17  # If it takes this, it is taken to have no list of sizes.
# What one op may lack although another has it, and what no key can say.
_WORDS = (
    *("1D", "2D", "3D", *inputs.DTYPES, "channels last", "transposed", "gradient", "indices"),
    *("dilation", "ceil mode", "SAME", "VALID", "explicit pads", "uneven pads", "unlike axes"),
    *("explicit pad above half the kernel", "overlapping windows", "gaps between windows"),
    *("upsampling", "uneven windows", "batch", "several channels", "empty batch"),
    *("requantized", "zero point"),
)
_MOST_DEATHS = 6


def learn(space: Space, deadline: float | None, backend: Backend) -> Space | None:
    """A narrower space, if there is one in which it takes something. The same on every seed."""
    taken: dict[Case, bool] = {}
    with suppress(Stopped), Asker(backend, deadline) as asker:
        deaths = 0

        def ask(cases: list[Case]) -> None:
            nonlocal deaths
            fresh = [c for c in dict.fromkeys(cases) if c not in taken and not space.refusal(c)]
            while fresh and deaths < _MOST_DEATHS:
                answers = list(asker.until_death(Question(case, is_brief=True) for case in fresh))
                taken.update(
                    {c: a.status != "unsupported" for c, a in zip(fresh, answers, strict=False)}
                )
                fresh = fresh[len(answers) :]
                deaths += not asker.is_alive

        sorts = [
            list(_likeliest_cases(choices, dtype))
            for variant in space.variants
            for choices in choices_in(space, variant)
            for dtype in dict.fromkeys(choices.options["dtype"])
        ]
        ask([likeliest[0] for likeliest in sorts])
        ask([case for likeliest in sorts if not taken.get(likeliest[0]) for case in likeliest])
        found = (next(filter(taken.get, likeliest), None) for likeliest in sorts)
        bases: dict[object, Case] = {}
        for case in filter(None, found):
            bases.setdefault((case.variant, case.rank), case)
        ask([other for case in bases.values() for other in _variations(case)])
        if bases and (narrower := _described(space, taken)) != space:
            return narrower
    return None


def without_refused(
    space: Space, refused: Mapping[str, int], judged: Mapping[str, int]
) -> Space | None:
    """Less the ops and features that it has been sent, and has never taken."""
    words = [word for word in (*OPS, *_WORDS) if refused.get(word) and not judged.get(word)]
    lacks = {f"it has refused every case with {word}": [word] for word in words}
    return space & Space.of({}, lacks) if lacks and judged else None


def _likeliest_cases(choices: Choices, dtype: str) -> Iterator[Case]:
    """The likeliest cases of this op, rank and type."""
    op, rank = choices.op, choices.rank
    fields: dict[str, Any] = {name: values[0] for name, values in choices.options.items()}
    fields |= {"quantization": Quantization(0.5, 0, 0.5, 0)} if choices.variant.quantized else {}
    plain = (whole_case(choices, (4,) * rank, (size,) * rank) for size in (2, 1))
    shapes = list(dict.fromkeys(plain))
    if op.windows == "sliding":
        modes = Mode(), Mode("VALID"), Mode("SAME_UPPER")
        axes = [(4, 2, 2, 1, 0, 0), (5, 3, 1, 1, 0, 0), (5, 3, 2, 1, 0, 0)]
        shapes = [sliding_case(op.name, [axis] * rank, mode) for axis in axes for mode in modes]
        shapes += [sliding_case(op.name, [(4, 3, s, 1, 1, 1)] * rank, Mode()) for s in (1, 2)]
        shapes.append(sliding_case(op.name, [axes[0]] * rank, Mode(ceil_mode=True)))
    flags = [{name: values[0]} for name, values in choices.options.items()][:1]
    flags += [{name: True} for name, values in op.options.items() if values[0] is False]
    for case, layout, flag in itertools.product(shapes, inputs.LAYOUTS[:2], flags):
        chosen = {**fields, **flag, "dtype": dtype, "layout": layout}
        yield case.replace(**chosen)
        if flag is flags[0]:
            yield case.replace(**chosen, input_shape=(1, 16, *case.input_shape[2:]))


def _variations(case: Case) -> Iterator[Case]:
    """One thing changed at a time."""
    (_, channels, *lengths), rank = case.input_shape, case.rank
    yield from (case.replace(layout=layout) for layout in inputs.LAYOUTS)
    for name, values in case.definition.options.items():
        yield from (case.replace(**{name: value}) for value in dict.fromkeys(values))
    yield case.replace(unbatched=True)
    yield case.replace(gradient=case.dtype in inputs.FLOAT_DTYPES and case.definition.has_gradient)
    for planes in (2, channels), (0, channels), (1, channels + 1), (1, channels * 16):
        yield case.replace(input_shape=(*planes, *lengths))
    if case.quantization:
        yield case.replace(quantization=Quantization(0.5, 3, 0.5, 3))
        yield case.replace(quantization=Quantization(0.5, 0, 0.25, 0))
    if case.output_size:
        for size in (*range(1, 9), _LARGE):
            sides = (size,) * rank
            fields = case.windows.fields_giving(sides, sides)
            yield case.replace(input_shape=(1, channels, *sides), **fields)
        yield from (case.replace(output_size=(size,) * rank) for size in (3, 5))
        yield case.replace(output_size=(1, 2, 2)[:rank])
    if not case.is_sliding:
        return
    mode, own = (
        Mode(case.auto_pad, case.ceil_mode),
        (case.kernel[0], case.stride[0], 1, case.pads[0], case.pads[0]),
    )

    def with_axes(mode: Mode, *axes: tuple[int, ...]) -> Case:
        sized = [(a[2] * (a[0] - 1) + 1 + a[1], *a) for a in (axes * rank)[:rank]]
        other = sliding_case(case.op, sized, mode, (1, channels))
        return case.replace(
            **{name: getattr(other, name) for name in ("input_shape", *_NUMBERS[:4], *Mode._fields)}
        )

    kernel, stride, _, pad, _ = own
    for n in (*range(1, 9), _LARGE):
        for first, second in (n, stride), (kernel, n), (n, n), (n, 1):
            yield with_axes(mode, (first, second, 1, pad, pad))
    yield from (with_axes(mode, (kernel, stride, dilation, pad, pad)) for dilation in (2, 3))
    yield from (
        with_axes(mode, own, (*other, 1, pad, pad))
        for other in ((kernel + 1, stride), (kernel, stride + 1))
    )
    for other, (first, second) in itertools.product(
        MODES, ((kernel, stride), (3, 1), (3, 2), (4, 1))
    ):
        yield with_axes(other, (first, second, 1, 0, 0))
    for first, ends in itertools.product((kernel, 3, 7), ((1, 1), (2, 2), (3, 3), (0, 1))):
        yield with_axes(Mode(ceil_mode=case.ceil_mode), (first, stride, 1, *ends))


def _values(case: Case, key: str) -> set[Any]:
    if key not in case.definition.fields and any(key in op.fields for op in OPS.values()):
        return set()
    value = getattr(case, key)
    return {value is not None} if key in PRESENCES else set(value) if key in _NUMBERS else {value}


def _described(space: Space, taken: dict[Case, bool]) -> Space:
    accepted = [case for case in taken if taken[case]]
    supports: dict[str, Any] = {}
    for key in (*_KEYS, *_NUMBERS):
        offered, tried = (
            set().union(*(_values(c, key) for c in cases)) for cases in (accepted, taken)
        )
        is_open_ended = key in _NUMBERS and max(tried, default=0) in offered
        if offered and offered != tried and not is_open_ended:
            supports[key] = offered
    narrower = space & Space.of(supports)
    seen: dict[Variant, set[str]] = defaultdict(set)
    for case in accepted:
        seen[case.variant] |= features(case)
    lacks = {}
    for case in (case for case in taken if not taken[case] and not narrower.refusal(case)):
        variant = case.variant
        unseen = [word for word in _WORDS if word in features(case) and word not in seen[variant]]
        # A word is blamed only where it is the one thing that is new.
        if len(unseen) == 1 or not seen[variant]:
            terms = (
                variant.op,
                "quantized" if variant.quantized else "not quantized",
                *unseen[: len(seen[variant])],
            )
            lacks[" ".join(["no", str(variant), *terms[2:]])] = Clause(terms)
    return narrower & Space((), tuple(sorted(lacks.items())))


def as_attribute(learnt: Space, declared: Space) -> str:
    """The line that would have said it."""
    own = {
        key: list(values)
        for key, values in learnt.allowed
        if key != "spelling" and not (key == "gradient" and values == declared.values.get(key))
    }
    if learnt.allowed == declared.allowed:
        return ""
    if own.get("op") == sorted(DEFAULT_OPS):
        del own["op"]
    return f"supports = {own}".replace("'", '"').replace("inf]", '"inf"]') if own else ""
