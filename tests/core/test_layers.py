"""Which folder may import which, as docs/architecture.md lays down."""

import ast
import graphlib
import re
import subprocess
import sys

import pytest
from driving import ROOT

MAY_IMPORT = {
    "core": set(),
    "oracles": set(),
    "kernels": set(),
    "adapters": {"kernels"},
    "suites": set(),
    "workers": {"oracles", "adapters"},
    "runner": {"oracles", "adapters", "suites", "workers"},
    "models": {"oracles", "adapters", "workers", "runner"},
    "reports": {"oracles", "adapters"},
    "cli": {"oracles", "kernels", "adapters", "suites", "workers", "runner", "models", "reports"},
}
FRAMEWORKS = {"torch", "paddle", "onnx", "onnxruntime", "ncnn", "pnnx", "paddle2onnx"}


def imports(folder):
    # The package's own __init__ names the public objects of every layer, and loads them lazily.
    for path in set((ROOT / folder).rglob("*.py")) - {ROOT / "core/__init__.py"}:
        yield from imports_of(path)


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_point_one_way(folder):
    used = {parts[1] for parts in imports(folder) if parts[0] == "poolcheck"}
    assert used & set(MAY_IMPORT) <= MAY_IMPORT[folder] | {folder}


@pytest.mark.parametrize("folder", ["core", "oracles", "kernels", "runner"])
def test_no_framework_is_imported(folder):
    assert not {parts[0] for parts in imports(folder)} & FRAMEWORKS


def test_no_modules_import_each_other_in_a_circle():
    files = {
        ".".join(["poolcheck", *path.relative_to(ROOT).with_suffix("").parts])
        .replace(".core", "")
        .removesuffix(".__init__"): path
        for folder in MAY_IMPORT
        for path in (ROOT / folder).rglob("*.py")
    }
    graph = {}
    for module, path in files.items():
        named = [[".".join(parts), ".".join(parts[:-1])] for parts in imports_of(path)]
        graph[module] = {next((name for name in names if name in files), "") for names in named}
    graph["poolcheck"] = set()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(files)


@pytest.mark.parametrize("folder", ["core", "oracles", "suites", "runner", "reports", "cli"])
def test_only_adapters_branch_on_the_name_of_a_cases_op(folder):
    for path in (ROOT / folder).rglob("*.py"):
        assert not re.search(r'\.op(\.\w+with\(| [!=]= | (not )?in \()"', path.read_text()), path


def test_the_gate_and_the_sweep_never_import_triage():
    code = "import sys, poolcheck.runner.gate.update, poolcheck.runner.sweep; print(*sys.modules)"
    assert "runner.triage" not in subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not any("triage" in parts for parts in imports("runner/gate"))


def test_the_kernels_share_no_window_arithmetic_with_the_oracle():
    assert not any(parts[:2] == ["poolcheck", "geometry"] for parts in imports("kernels"))


@pytest.mark.parametrize(
    "module", ["poolcheck", "poolcheck.workers.host", "poolcheck.cli.pytest_plugin"]
)
def test_workers_and_the_plugin_load_nothing_heavy(module):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "hypothesis", "pydantic", "rich", *FRAMEWORKS} & set(loaded)
