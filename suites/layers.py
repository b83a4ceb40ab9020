"""The pools of real networks, and the degenerate shapes for which libraries keep fast paths."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from poolcheck.cases.case import Case
from poolcheck.cases.space import Space
from poolcheck.ops import Variant
from poolcheck.suites import draws, sizes
from poolcheck.suites.axes import Given
from poolcheck.suites.choices import Choices, choices_in

SHAPE_CASES = 40  # In a block.
_TAPS_A_LIGHT_LAYER, _TAPS_A_LAYER = 30_000, 500_000
_CHANNELS = (1, 1, 2, 3, 4, 5, 8, 16, 17, 32)


class Layer(NamedTuple):
    family: str  # Of the op that the network has. The other ops are given it too, if later.
    channels: int
    lengths: tuple[int, ...]
    kernel: int  # For an adaptive pool, its output size.
    stride: int = 1
    pad: int = 0


_SLIDING = (
    Layer("max", 64, (112, 112), 3, 2, 1),  # ResNet's stem
    Layer("avg", 128, (56, 56), 2, 2),  # DenseNet's transition
    Layer("max", 64, (56, 56), 2, 2),  # VGG
    Layer("avg", 192, (35, 35), 3, 1, 1),  # Inception's branch
    Layer("max", 96, (55, 55), 3, 2),  # AlexNet, SqueezeNet
    Layer("avg", 1024, (7, 7), 7),  # MobileNet's head
    Layer("max", 256, (20, 20), 5, 1, 2),  # YOLO's pyramid
    Layer("avg", 768, (17, 17), 5, 3),  # Inception's auxiliary head
    Layer("max", 512, (13, 13), 2, 1),  # Tiny YOLO
    Layer("avg", 64, (56, 56), 3, 2, 1),  # ShuffleNet's shortcut
    Layer("max", 64, (224, 224), 2, 2),  # VGG's first
    Layer("max", 256, (19, 19), 13, 1, 6),  # YOLO's widest
    Layer("max", 128, (1024,), 4, 4),  # M5, on audio
    Layer("avg", 512, (300,), 2, 2),  # A speech encoder
    Layer("max", 64, (1000,), 3, 2, 1),  # ResNet's stem, on an ECG
    Layer("max", 64, (8, 28, 28), 2, 2),  # C3D
    Layer("max", 64, (8, 28, 28), 3, 2, 1),  # 3D ResNet's stem
    Layer("avg", 128, (16, 16, 16), 2, 2),  # 3D DenseNet
)
_ADAPTIVE = (
    Layer("avg", 2048, (7, 7), 1),  # ResNet's head
    Layer("avg", 512, (60, 60), 6),  # PSPNet
    Layer("max", 256, (38, 50), 7),  # A region of interest
    Layer("avg", 32, (112, 112), 1),  # EfficientNet's squeeze
    Layer("avg", 512, (14, 14), 7),  # VGG, on a larger image
    Layer("max", 256, (13, 13), 4),  # SPP-net
    Layer("max", 1024, (1024,), 1),  # PointNet
    Layer("avg", 768, (49,), 1),  # Swin's head
    Layer("avg", 512, (4, 7, 7), 1),  # 3D ResNet's head
)
MOST_LAYERS = len(_SLIDING)


def light_block(space: Space, variant: Variant, index: int) -> list[Case]:
    """Whole planes but few channels. Block 0 has the commonest three, and block 1 the rest."""
    layers = _layers(space, variant)
    return _cases(
        layers[3:] if index else layers[:3], f"layers {variant} {index}", _TAPS_A_LIGHT_LAYER
    )


def heavy_block(space: Space, variant: Variant, index: int) -> list[Case]:
    """One layer, with channels enough for a vector and for threads."""
    return _cases(
        _layers(space, variant)[index : index + 1], f"network {variant} {index}", _TAPS_A_LAYER
    )


def at_full_size(space: Space) -> Iterator[Case]:
    for variant in space.variants:
        own = [(c, layer) for c, layer in _layers(space, variant) if layer.family == c.op.family]
        yield from _cases(own, f"large {variant}", math.inf)


def _layers(space: Space, variant: Variant) -> list[tuple[Choices, Layer]]:
    """The op's own come first, in its most tuned rank."""
    found = [
        (choices, layer)
        for choices in sizes.tuned_first(choices_in(space, variant))
        for layer in (_SLIDING if choices.op.windows == "sliding" else _ADAPTIVE)
        if len(layer.lengths) == choices.rank
        and (choices.op.windows != "global" or layer.kernel == 1)
    ]
    return sorted(found, key=lambda each: each[1].family != each[0].op.family)


def _cases(layers: list[tuple[Choices, Layer]], seed: str, most_taps: float) -> list[Case]:
    pick = draws.seeded(seed)
    found = (
        sizes.first_drawable(choices, partial(_layer, pick, choices, layer, most_taps), math.inf)
        for choices, layer in layers
    )
    return list(filter(None, found))


def _layer(pick: draws.Pick, choices: Choices, layer: Layer, most_taps: float) -> Case | None:
    _, channels, lengths, kernel, stride, pad = layer
    taps = math.prod(lengths)
    if choices.op.windows == "sliding":
        modes = [mode for mode in choices.modes if not pad or mode.auto_pad != "VALID"]
        axes = [(length, kernel, stride, 1, pad, pad) for length in lengths]
        case = sizes.windows_case(choices, axes, pick((modes or choices.modes)[:9]))
        taps = math.ceil(taps * max(kernel / stride, 1) ** choices.rank)
    else:
        case = sizes.whole_case(choices, lengths, [kernel] * choices.rank)
    if most_taps == _TAPS_A_LIGHT_LAYER and not choices.space.required:
        channels = min(channels, 1 if taps > 1000 else 16)
    elif channels * taps > most_taps:  # Whole vectors, as the network has them.
        channels = max(int(most_taps / taps) // 16 * 16, 16 if taps < most_taps / 8 else 1)
    case = sizes.dressed(pick, choices, case, (1, channels))
    main = choices.options["dtype"][0]
    if not case.quantization and not case.clamp:  # As it is deployed.
        case = case.replace(dtype=main, unbatched=False)
    return case


def block_of_shapes(space: Space, variant: Variant, index: int) -> list[Case]:
    """Each axis is a single cell, or is tiled by its windows, or lies in one window."""
    ranks, pick = (
        sizes.tuned_first(choices_in(space, variant)),
        draws.seeded(f"shapes {variant} {index}"),
    )
    if not ranks or ranks[0].op.windows != "sliding":
        return []
    turns = [ranks[0], ranks[0], *ranks]
    found = (
        sizes.first_drawable(choices, partial(_degenerate, pick, choices), 3000)
        for choices in (turns[number % len(turns)] for number in range(SHAPE_CASES))
    )
    return list(dict.fromkeys(filter(None, found)))


def _degenerate(pick: draws.Pick, choices: Choices) -> Case:
    axes = [_degenerate_axis(pick, choices) for _ in range(choices.rank)]
    if "unlike axes" in choices.forbidden or pick(range(5)) == 0:
        axes = [axes[0]] * choices.rank
    case = sizes.windows_case(choices, axes, pick(choices.modes))
    case = draws.with_options(pick, choices, case)
    planes = pick((1, 1, 2)), pick(_CHANNELS)
    plain = sizes.dressed(pick, choices, case, planes)
    # A fast path has its own copy of the clamp and of the rounding.
    return plain if pick(range(3)) else case.replace(input_shape=plain.input_shape, unbatched=False)


def _degenerate_axis(pick: draws.Pick, choices: Choices) -> Given:
    kernel, count = pick(choices.space.values.get("kernel", (2, 2, 3, 4, 5, 8))), pick((2, 3, 5))
    length, kernel, stride = pick((
        *[(1, 1, 1)] * 3, (1, 1, kernel),  # One row.
        *[(kernel * count, kernel, kernel)] * 3, (kernel * count + 1, kernel, kernel),  # Tiles.
        (kernel, kernel, 1), (kernel, kernel, kernel),  # The whole axis.
        (count, 1, 1), (2 * count, 1, 2),  # A copy, and a subsample.
        (kernel + count, kernel, 1),
    ))  # fmt: skip
    return length, kernel, stride, 1, 0, 0
