"""Kernels for other CPUs, from the command line to the bug report."""

import shutil

import pytest
from driving import DATA, case_file, line, poolcheck, slow_after

NEON = DATA / "native/neon.c"
ON_ARM = pytest.mark.parametrize("target", ["aarch64"], indirect=True)


@ON_ARM
@pytest.mark.parametrize(
    ("fault", "kind"), slow_after(1, [("load", "crash"), ("lane", "value"), ("hang", "timeout")])
)
def test_a_fault_in_a_vector_body_is_shrunk_and_reproduced(
    tmp_path, target, reproduce, fault, kind
):
    shutil.copy(NEON, tmp_path)
    wide = {"op": "max", "input_shape": [1, 20, 4], "dtype": "int8", "kernel": 3}
    cases = case_file(tmp_path, wide | {"input_shape": [1, 15, 4]}, wide)
    replay = "replay", cases, "-b", target.spec("neon.c"), "--timeout=1", "--jobs=1"
    ran = poolcheck(tmp_path, *replay, env=target.environment(f"-DFAULT_{fault}"))
    (finding,) = ran.failing
    assert (ran.outcomes, finding["kind"]) == (["pass", "fail"], kind)
    assert finding["case"]["input_shape"] in [[1, 16, taps] for taps in (1, 2, 3)]
    poolcheck(tmp_path, "repro", "report.json", "--out=bugs")
    (main,) = (tmp_path / "bugs").glob("*.c")
    main.write_text(main.read_text().replace("alarm(20)", "alarm(2)"))  # To keep the test short.
    assert reproduce()[0] not in (0, 2)
    assert reproduce(CFLAGS="-DMENDED") == [0]


@ON_ARM
@pytest.mark.slow
def test_a_right_neon_kernel_passes_and_its_gate_finds_a_wrong_lane(tmp_path, target):
    gate = "run", "-b", target.spec(NEON), "--profile=quick", "--baseline=known.toml", "--jobs=1"
    ran = poolcheck(tmp_path, *gate, "--update-baseline", env=target.environment())
    assert (ran.status, ran.failing, ran.counts["pass"] > 1000) == (0, [], True)
    ran = poolcheck(tmp_path, *gate, "--no-shrink", env=target.environment("-DFAULT_lane"))
    assert (ran.status, {finding["kind"] for finding in ran.new}) == (1, {"value"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "fault"), [("cortex", "reads_past"), ("powerpc", "index")], indirect=["target"]
)
def test_a_main_runs_on_the_target(tmp_path, target, reproduce, fault):
    case = {"op": "max", "input_shape": [1, 2, 3], "kernel": 2, "return_indices": True}
    spec, env = target.spec(DATA / "faulty_kernel.c"), target.environment(f"-DFAULT_{fault}")
    replay = "replay", case_file(tmp_path, case), "-b", spec, "--no-shrink"
    assert poolcheck(tmp_path, *replay, env=env).status == 1
    poolcheck(tmp_path, "repro", "report.json", "--out=bugs")
    assert reproduce() == [1]
    assert reproduce(CFLAGS="-DMENDED") == [0]


@pytest.mark.parametrize("target", slow_after(1, ["aarch64", "clang", "cortex"]), indirect=True)
def test_coverage_tells_apart_two_sources_of_one_name(tmp_path, target):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "pool.c").write_text(f"int {name}(int n) {{\n  return n;\n}}\n")
    source = (DATA / "native/antics.c").read_text().replace("small = 24", "small = a(24)")
    (tmp_path / "kernel.c").write_text(f"int a(int);\n{source}")
    cases = case_file(tmp_path, line("max", [0, 1], 1, dtype="int32"))
    spec, env = target.spec("kernel.c", "coverage=on"), target.environment("a/pool.c b/pool.c")
    ran = poolcheck(tmp_path, "replay", cases, "-b", spec, env=env)
    missed = ran.report["backends"][0]["source_coverage"]["missed"]
    assert [place for place in missed if "pool.c" in place] == ["b/pool.c:1", "b/pool.c:2"]
    assert not list(tmp_path.rglob("*.gc*"))
