"""What a whole model is run on: the user's `--input` files, or else noise."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from poolcheck.errors import UsageError
from poolcheck.models.readers.pools import MOST_CELLS, Port, Shape
from poolcheck.result import Array
from poolcheck.storage.files import located

Sample: TypeAlias = Mapping[str, Array]  # By input.
MOST_INPUT_CELLS = 4 * MOST_CELLS
# Signed noise shows a wrong padding value. A large average of it is about 0, whatever its divisor,
# so the second sample is positive. The third is large enough to meet a clamp such as ReLU6.
_RANGES = (-1, 1), (0, 1), (-16, 16)
# An 8-bit model is accurate only on data like its calibration's, which may be rough or smooth.
# Neither comes near the ends of the input's range often. These are their standard deviations, as
# shares of that range.
_ROUGH, _SMOOTH = 1 / 8, 1 / 5
_FEW = 5  # So many integers may be a shape.


def read_sample(path: Path) -> dict[str, Array]:
    with located(path):
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) > 8 * MOST_INPUT_CELLS:
                    raise UsageError(f"it is past the limit of {MOST_INPUT_CELLS:,} cells")
            with np.load(path, allow_pickle=False) as stored:
                arrays = {name: np.asarray(stored[name]) for name in stored.files}
        except UsageError:
            raise
        except (zipfile.BadZipFile, ValueError, EOFError, MemoryError):
            raise UsageError("not a file of arrays from numpy.savez(FILE, NAME=array)") from None
        if not arrays or not all(x.size and x.dtype.kind in "biuf" for x in arrays.values()):
            raise UsageError("it must hold arrays of numbers, none of them empty")
    return arrays


def for_port(name: str, x: Array, port: Port) -> Array:
    """A user's array as the values that the port takes."""
    if not is_real(port):
        if "int" not in port.dtype and port.dtype != "bool":
            raise UsageError(f"poolcheck cannot supply {name!r}, which is no tensor of numbers")
        if not np.array_equal(whole := x.astype(port.dtype), x):
            raise UsageError(f"the values of {name!r} do not fit its type, {port.dtype}")
        return whole
    if port.span and x.dtype.name == port.stored:
        return (x.astype(np.float32) - np.iinfo(x.dtype).min) * port.span.step + port.span.low
    return x.astype(np.result_type(x, np.float32))


def is_real(port: Port) -> bool:
    return "float" in port.dtype


def has_flags(ports: Mapping[str, Port]) -> bool:
    return any(port.dtype == "bool" for port in ports.values())


def noise(ports: Mapping[str, Port], shapes: Mapping[str, Shape], bits: int) -> list[Sample]:
    """`bits` is that of the coarsest model that will get it."""
    count = len(_RANGES) if bits == 32 else 2  # Large values overflow 16 bits.
    chance = np.random.default_rng(0)
    found: list[Sample] = []
    for number in range(count):
        # Where the second sample is there for the flags' sake, it cannot be the smooth one too.
        is_smooth = number == 1 and not has_flags(ports)
        made = (_noise(chance, ports[n], shapes[n], number, bits, is_smooth) for n in shapes)
        found.append(dict(zip(shapes, made, strict=True)))
    return found


def _noise(
    chance: np.random.Generator, port: Port, shape: Shape, number: int, bits: int, is_smooth: bool
) -> Array:
    if port.dtype in ("uint8", "int8"):  # Bytes are pixels.
        return chance.integers(256, size=shape).astype(port.dtype)
    if not is_real(port) and number == 1 and math.prod(shape) > _FEW:
        return np.asarray(chance.integers(2, size=shape))  # Tokens or a mask, which must vary.
    if not is_real(port):
        # An integer may be an index or a length, for which 1 is safest. A flag takes both values.
        return np.full(shape, port.dtype != "bool" or number != 1)
    if bits > 8:
        return np.asarray(chance.uniform(*_RANGES[number], shape), np.float32)
    low, high = port.span[:2] if port.span else (0, 1)  # Any calibration covers 0 to 1.
    # Data that lies on both sides of 0 is as a rule centred there, wherever its extremes fell.
    centre = 0 if min(-low, high) > (high - low) / 4 else (low + high) / 2
    white = chance.normal(size=shape)
    spread = _SMOOTH * _smoothed(white) if is_smooth and white.size > 1 else _ROUGH * white
    return np.asarray(np.clip(centre + (high - low) * spread, low, high), np.float32)


def _smoothed(white: Array) -> Array:
    """With less of each frequency the higher it is, as in a photograph or a sound."""
    grids = np.meshgrid(*map(np.fft.fftfreq, white.shape), indexing="ij", sparse=True)
    frequency = np.sqrt(sum(grid**2 for grid in grids)) + 1 / max(white.shape)
    smooth = np.fft.ifftn(np.fft.fftn(white) / frequency).real
    return np.asarray((smooth - smooth.mean()) / smooth.std())


def nudged(sample: Sample, share: float) -> Sample:
    """With each real value moved by up to this share of its array's range, as rounding moves it."""
    chance, found = np.random.default_rng(1), dict(sample)
    for name, x in sample.items():
        if x.dtype.kind == "f" and (finite := x[np.isfinite(x)]).size:
            moved = x + share * np.ptp(finite) * chance.uniform(-1, 1, x.shape)
            found[name] = np.asarray(moved, x.dtype)
    return found
