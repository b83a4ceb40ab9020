"""What a Python backend says about itself, and the files that a spec names."""

import os
from pathlib import Path
from types import MappingProxyType, SimpleNamespace

import pytest
from driving import backend_file, poolcheck

from poolcheck import UsageError
from poolcheck.adapters.declared import declare
from poolcheck.adapters.spec import parse_spec
from poolcheck.adapters.user import User
from poolcheck.runner.gate.names import name_of


def offer(**said):
    adapter = User("mine:pool")
    declare(adapter, said, Path())
    return adapter.offer()


def test_any_mapping_is_a_supports():
    assert offer(supports=MappingProxyType({"rank": [2]})) == offer(supports={"rank": 2}) != offer()


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("supports", ["max"], "expected a dict"),
        ("supports", SimpleNamespace(op=["max"]), "expected a dict"),
        ("requires", ["not uneven pad"], "Did you mean 'uneven pads'"),
        ("requires", 3, "expected a list"),
        ("limit", 0, "whole number"),
        ("alignment", 24, "power of two"),
        ("overread", -1, "whole number"),
        ("rejects_by_abort", "yes", "true or false"),
    ],
)
def test_a_bad_attribute_is_named(key, value, words):
    with pytest.raises(UsageError, match=f"{key}: .*{words}"):
        offer(**{key: value})


@pytest.mark.slow
def test_a_run_keeps_to_what_is_required_and_gives_the_geometry(tmp_path):
    source = """
def pool(case, x):
    half = case.rank
    assert case.resolved_pads[:half] == case.resolved_pads[half:] and max(x.shape) <= 40
    y = plain.forward(case, x)
    assert y.shape == case.output_shape
    return y
pool.supports = {"op": ["max"], "dtype": ["int16"], "return_indices": [False]}
pool.requires, pool.limit = ["not uneven pads"], 40
"""
    ran = poolcheck(
        tmp_path, "run", "-b", backend_file(tmp_path, source), "--profile=quick", "--suite=grid"
    )
    assert (ran.status, ran.counts["unsupported"], ran.counts["pass"] > 1500) == (0, 0, True)


def test_the_files_of_a_spec(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("package").mkdir()
    for name in "mine.py", "package/pools.py", "base.toml":
        Path(name).touch()
    Path("own.toml").write_text('extends = "base.toml"')

    def names(text):
        return [file.name for file in parse_spec(text).files]

    assert names("mine.py:pool@dialect=own.toml") == ["mine.py", "own.toml", "base.toml"]
    assert (names("package.pools:pool"), names("kernels")) == (["pools.py"], [])


def test_a_file_on_another_drive_has_a_name(tmp_path, monkeypatch):
    def relpath(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    spec = parse_spec(backend_file(tmp_path, ""))
    monkeypatch.setattr(os.path, "relpath", relpath)
    assert name_of(spec, tmp_path) == f"{tmp_path.as_posix()}/mine.py:pool"


@pytest.mark.parametrize("target", ["sub/rounds.py:pool", "sub.rounds:pool"])
def test_a_dialect_file_is_found_beside_the_backend_alone(tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("sub").mkdir()
    Path("sub/rounds.py").write_text("def pool(case, x): ...\npool.dialect = 'rules.toml'")
    Path("sub/rules.toml").write_text("quantized_steps = 2")
    Path("rules.toml").write_text("quantized_steps = 1")
    adapter = parse_spec(target).adapter()
    adapter.load(print)
    assert (adapter.rules().name, adapter.rules().quantized_steps) == ("rules.toml", 2)

    Path("sub/rules.toml").unlink()
    with pytest.raises(UsageError, match=r"sub.rules\.toml"):
        parse_spec(target).adapter().load(print)
