"""Baselines pin blocks by digest. These were written by the release that first had each part."""

import hashlib
import json

import pytest
from driving import DATA

from poolcheck.arrays.inputs import DTYPES
from poolcheck.cases.space import Space
from poolcheck.suites.blocks import Block

FILES = DATA / "formats/blocks-0.2.0.jsonl", DATA / "tuned/blocks-0.4.0.jsonl"
RECORDED = [json.loads(line) for file in FILES for line in file.read_text().splitlines()]


def digest(part, space):
    blocks = [Block.named(f"{part} {variant} 0", space) for variant in space.variants]
    digests = "".join(case.digest for block in blocks for case in block.cases())
    return hashlib.sha256(digests.encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    "recorded", RECORDED, ids=["every op", "litert", "int8", "floats", "tflite"]
)
def test_a_released_block_has_the_same_cases(recorded):
    space = Space.of(recorded["supports"], recorded["lacks"])
    assert {part: digest(part, space) for part in recorded["digests"]} == recorded["digests"]


def test_naming_int16_and_clamp_leaves_those_blocks_as_they_were():
    space = Space.of({**RECORDED[0]["supports"], "dtype": DTYPES, "clamp": [False, True]})
    for part in "grid", "vast", "invalid":
        assert digest(part, space) == RECORDED[0]["digests"][part]
