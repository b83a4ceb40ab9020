"""The one input with more cells than an int32 can number."""

import pytest
from driving import ROOT, case_file, poolcheck, run_script

from poolcheck import Case, UsageError, expected
from poolcheck.adapters.spec import parse_spec
from poolcheck.cases.space import Space
from poolcheck.runner.asking import Asker
from poolcheck.suites.sparse import past_int32
from poolcheck.workers.backend import Loader

SMALL = {"op": "max", "input_shape": [1, 1, 7], "fill": "sparse", "kernel": 2, "stride": 5}


def stored(folder, **supports):
    (case,) = past_int32(Space.of(supports))
    assert case.cells > 2**31
    return case_file(folder, case.to_dict())


def test_the_answer_is_that_of_the_whole_input():
    case = Case.from_dict(SMALL)
    assert case.array().tolist() == [[[1, 2, 3, 4, 5, 6, 7]]]
    assert expected(case).values.tolist() == [[[2, 7]]]


@pytest.mark.parametrize("more", [{"pads": 1}, {"stride": 1}, {"gradient": True}, {"kernel": 8}])
def test_only_plain_windows_that_do_not_overlap_are_taken(more):
    with pytest.raises(UsageError, match="fill: sparse"):
        Case.from_dict(SMALL | more)


def test_an_offset_in_an_int32_fails_and_one_in_an_int64_passes(tmp_path):
    source = (ROOT / "examples/int8_pool.c").read_text().replace("-INT8_MAX", "INT8_MIN")
    (tmp_path / "narrow.c").write_text(source)
    wide = source.replace("image[(y *", "image[((int64_t)y *")
    (tmp_path / "wide.c").write_text(wide)
    cases = stored(tmp_path, dtype=["int8"], quantization=[True], auto_pad=["VALID"])
    ran = poolcheck(tmp_path, "replay", cases, "-b", "narrow.c", "-b", "wide.c")
    assert ran.outcomes == ["fail", "pass"]


@pytest.mark.parametrize("rank", [2, 3])
def test_a_kernel_that_copies_its_input_is_not_blamed(tmp_path, rank):
    (tmp_path / "k.py").write_text("def pool(case, x):\n    return (x + 0)[..., ::2]\n")
    (case,) = past_int32(Space.of({"dtype": ["float32"], "rank": [rank]}))
    loader = Loader(parse_spec(f"{tmp_path}/k.py:pool"), 10)
    try:
        with Asker(loader.backend(print)) as asker:  # As a case of our own suite, `large`.
            assert [each.status for each in asker.answers([case], is_excusable=True)] == ["gave up"]
    finally:
        loader.stop()


def test_a_wrong_answer_has_a_page_and_a_script(tmp_path):
    (tmp_path / "k.py").write_text("def pool(case, x):\n    return x[..., :2, :2] + 0\n")
    ran = poolcheck(tmp_path, "replay", stored(tmp_path), "-b", "k.py:pool", "--html", "r.html")
    assert [finding["kind"] for finding in ran.failing] == ["value"]
    poolcheck(tmp_path, "repro", "report.json", "--out", "bugs")
    (script,) = tmp_path.glob("bugs/*.py")
    assert "AssertionError" in run_script(script).stderr
