import pytest
from driving import ROOT, line

from poolcheck import Case, Dialect, InvalidPool, UsageError, expected
from poolcheck.dialects.dialect import BUILT_IN, dialect_of

SURPLUS = Case.from_dict(line("avg", [1, 2, 3], 2, stride=2, pads=1, ceil_mode=True))


def test_a_name_a_file_and_an_object_are_alike(tmp_path):
    (file := tmp_path / "mine.toml").write_bytes(
        '# Ours.\r\nExtends = "portable"\r\nlast_ceil_window = "Kept"\r\n'.encode("utf-8-sig")
    )
    for dialect in "ncnn", file, str(file), Dialect(last_ceil_window="kept"):
        assert expected(SURPLUS, dialect).values.shape == (1, 1, 3)
    assert expected(SURPLUS).values.shape == (1, 1, 2)


def test_a_file_extends_another_beside_it(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "torch"\nquantized_steps = 1')
    (tmp_path / "mine.toml").write_text('extends = "base.toml"\noverhang = "open"')
    rules = dialect_of(tmp_path / "mine.toml").departures(dialect_of("torch"))
    assert rules == {"overhang": "open", "quantized_steps": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('overhng = "open"', "Did you mean 'overhang'"),
        ('overhang = "count"', "Did you mean 'counted'"),
        ('extends = "pytorch"', "Did you mean 'torch'"),
        ('extends = "mine.toml"', "extends itself"),
        ("quantized_steps = -1", "whole number"),
        ("<<<<<<< HEAD\n", "line 1: a merge conflict"),
    ],
)
def test_a_slip_is_named(tmp_path, text, message):
    (file := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=f"mine.toml: .*{message}"):
        dialect_of(file)


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_departure_has_a_source(name):
    dialect = dialect_of(name)
    assert dialect.departures().keys() <= dialect.sources.keys()


def test_torch_has_an_empty_answer_to_an_output_size_of_0():
    case = Case.from_dict({"op": "adaptive_avg", "input_shape": [1, 1, 3], "output_size": 0})
    assert expected(case, "torch").values.shape == (1, 1, 0)
    with pytest.raises(InvalidPool):
        expected(case)


def test_the_example_in_the_manual_holds():
    page = (ROOT / "docs/dialects.md").read_text()
    exec(page.partition("```python")[2].partition("```")[0], names := {})
    assert expected(names["case"], "torch").values.tolist() == [[[1, 3]]]
