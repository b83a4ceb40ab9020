"""Kernels behind poolcheck.h, through the command line."""

import os
import re
import shutil
import struct
import subprocess

import psutil
import pytest
from driving import COMMAND, DATA, case_file, line, poolcheck, slow_after, wait_until

from poolcheck.adapters.native import abi

CC = os.environ.get("CC", "cc")  # Run these tests with CC=clang CXX=clang++ too.
SOURCE = DATA / "faulty_kernel.c"
QUICK = "--profile=quick", "--suite=grid", "--suite=invalid", "--jobs=1"
# By fault, the kind of its finding.
FAULTS = {
    "unwritten": "value",
    "reads_past": "crash",
    "reads_before": "crash",
    "writes_past_output": "crash",
    "writes_past_scratch": "crash",
    "aligned_load": "crash",
    "accumulates": "value",
    "writes_input": "input-modified",
    "index": "index",
    "gradient": "gradient",
    "shape": "shape",
    "accepts": "accepts-invalid",
}
SMALL = line("max", [1, 3, 2, 4], 3)


@pytest.fixture
def folder(tmp_path):
    shutil.copy(SOURCE, tmp_path / "kernel.c")
    return tmp_path


def flags(*macros):
    return {"env": os.environ | {"CFLAGS": " ".join(f"'-D{macro}'" for macro in macros)}}


def line_of(comment):
    lines = SOURCE.read_text().splitlines()
    return next(n for n, text in enumerate(lines, 1) if f"/* {comment}" in text)


def build_library(folder, *options):
    (folder / "poolcheck.h").write_text(poolcheck(folder, "header").out)
    command = [CC, "-shared", "-fPIC", "-g", *options, "kernel.c", "-o", "libkernel.so"]
    subprocess.run(command, cwd=folder, check=True)


def test_the_header_agrees_with_what_is_sent(tmp_path):
    words = [word for names in abi.ENUMS.values() for word in names]
    numbers = [f"offsetof(poolcheck_pool, {name})" for name in abi.FIELDS]
    numbers += ["sizeof(poolcheck_pool)", *(f"POOLCHECK_{word.upper()}" for word in words)]
    shown = "".join(f'printf("%d ", (int){number});' for number in numbers)
    (tmp_path / "a.c").write_text(
        f'#include <stdio.h>\n#include "{abi.HEADER}"\nint main(void){{{shown}}}\n'
    )
    subprocess.run([CC, "-std=c99", "-pedantic", "-Werror", "a.c"], cwd=tmp_path, check=True)
    forms = list(abi.FIELDS.values())
    offsets = [struct.calcsize("".join(forms[:n]) + f"0{form[-1]}") for n, form in enumerate(forms)]
    assert list(map(int, subprocess.check_output([tmp_path / "a.out"]).split())) == [
        *offsets,
        struct.calcsize("".join(forms)),
        *(number for names in abi.ENUMS.values() for number in range(len(names))),
    ]


@pytest.mark.parametrize("fault", slow_after(1, FAULTS))
def test_a_fault_is_one_finding_with_a_main_that_fails_until_it_is_mended(folder, fault, reproduce):
    ran = poolcheck(folder, "run", "-b", "kernel.c", *QUICK, **flags(f"FAULT_{fault}", "PREPARES"))
    assert [finding["kind"] for finding in ran.failing] == [FAULTS[fault]]
    assert (ran.failing[0]["rule"] == "keeps-garbage") == (FAULTS[fault] == "value")
    assert poolcheck(folder, "repro", "report.json", "--out=bugs").status == 0
    for program in folder.glob("bugs/*-open-*.c"):  # An open point has a program too.
        program.unlink()
    assert reproduce()[0] not in (0, 2)
    assert reproduce(CFLAGS="-DPREPARES") == [0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "macros",
    [
        ["FAULT_reads_past", 'SAYS="overread": 4'],
        ["FAULT_aligned_load", 'SAYS="alignment": 16'],
        ["PREPARES"],
        ["PREPARES", "ABORTS", 'SAYS="rejects_by_abort": true'],
    ],
)
def test_a_kernel_that_keeps_to_what_it_says_passes(folder, macros):
    ran = poolcheck(folder, "run", "-b", "kernel.c", *QUICK, **flags(*macros))
    assert (ran.status, ran.counts["pass"] > 1500, ran.counts["unsupported"]) == (0, True, 0)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("reads_past", "heap-buffer-overflow, a read past the end"),
        ("overflows", "integer overflow"),
    ],
)
def test_a_sanitizer_gives_the_kind_and_the_line(folder, fault, words):
    cases, spec = case_file(folder, SMALL), "kernel.c@sanitize=on"
    ran = poolcheck(folder, "replay", cases, "-b", spec, **flags(f"FAULT_{fault}"))
    assert ran.status == 1
    assert re.search(rf"{words}.* at kernel\.c:{line_of(fault)}\b", ran.out), ran.out


@pytest.mark.parametrize("backend", slow_after(1, ["kernel.c", "libkernel.so"]))
def test_coverage_names_what_no_case_reached(folder, backend):
    build_library(folder, "--coverage")
    ran = poolcheck(folder, "run", "-b", f"{backend}@coverage=on", *QUICK)
    coverage, never = ran.report["backends"][0]["source_coverage"], line_of("Never reached")
    assert coverage["missed"] == [f"kernel.c:{never - 1}", f"kernel.c:{never}"]
    assert [total - hit for hit, total in (coverage["lines"], coverage["branches"])] == [1, 1]
    assert f"kernel.c:{never}" in ran.out


@pytest.mark.slow
def test_a_library_is_loaded_writes_its_own_counts_and_is_not_taken_for_sanitised(folder):
    build_library(folder, "--coverage")
    cases = case_file(folder, SMALL)
    assert poolcheck(folder, "replay", cases, "-b", "libkernel.so").outcomes == ["pass"]
    assert list(folder.glob("*.gcda"))
    ran = poolcheck(folder, "replay", cases, "-b", "libkernel.so@sanitize=on")
    assert (ran.status, "was not built with -fsanitize" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("int f(void) { return missing; }", "kernel.c:1:22: error"),
        ("int f(void) { return 0; }", "exports no poolcheck_describe"),
        (SOURCE.read_text().replace('"requires"', '"require"'), "Did you mean 'requires'"),
    ],
    ids=["compiler", "function", "description"],
)
def test_a_kernel_that_cannot_be_run_exits_2_and_leaves_nothing(folder, source, words):
    (folder / "kernel.c").write_text(source)
    (scratch := folder / "tmp").mkdir()
    ran = poolcheck(folder, "run", "-b", "kernel.c", env=os.environ | {"TMPDIR": str(scratch)})
    assert (ran.status, words in ran.err) == (2, True), ran.err
    assert not list(scratch.glob("poolcheck-*"))


@pytest.mark.slow
def test_a_baseline_finds_its_kernel_from_another_folder(folder):
    gate, fault = (*QUICK, "--baseline", folder / "known.toml"), flags("FAULT_index")
    assert (
        poolcheck(folder, "run", "-b", "kernel.c", *gate, "--update-baseline", **fault).status == 0
    )
    (other := folder / "other").mkdir()
    assert poolcheck(other, "run", "-b", "../kernel.c", *gate, **fault).status == 0
    both = flags("FAULT_index", "FAULT_gradient")
    assert poolcheck(other, "run", "-b", "../kernel.c", *gate, **both).status == 1


def test_a_heap_overflow_is_found_and_its_main_builds_as_the_run_did(tmp_path, reproduce):
    (tmp_path / "my include").mkdir()
    (tmp_path / "my include/size.h").write_text("int size(void);\n")
    (tmp_path / "size.c").write_text("int size(void) { return 24; }\n")
    source = (DATA / "native/antics.c").read_text().replace("small = 24", "small = size()")
    (tmp_path / "kernel.c").write_text(f"#include <size.h>\n{source}")
    env = os.environ | {"CPPFLAGS": "-I 'my include'", "LDLIBS": "size.c"}
    cases = case_file(tmp_path, line("max", [6, 1], 1, dtype="int32"))
    ran = poolcheck(tmp_path, "replay", cases, "-b", "kernel.c", "--no-shrink", env=env)
    assert "it writes past the end of a buffer of 24 bytes on its heap" in ran.out
    poolcheck(tmp_path, "repro", "report.json", "--out=bugs")
    assert reproduce() == [1]
    assert reproduce(LDLIBS="-lm") == [2]
    (tmp_path / "kernel.c").write_text(f"#include <size.h>\n{source.replace('[small]', '[0]')}")
    assert reproduce() == [0]


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "kind"), [("gap", "crash"), ("dense", "value")])
def test_a_kernel_that_names_sliced_is_held_to_its_strides(tmp_path, reproduce, fault, kind):
    shutil.copy(DATA / "native/strided.c", tmp_path / "kernel.c")
    case = {"op": "max", "input_shape": [2, 3, 3, 4], "kernel": 2, "gradient": True}
    cases = case_file(tmp_path, case, case | {"layout": "sliced"})
    ran = poolcheck(
        tmp_path, "replay", cases, "-b", "kernel.c", "--no-shrink", **flags(f"FAULT_{fault}")
    )
    assert (ran.outcomes, ran.failing[0]["kind"]) == (["pass", "fail"], kind)
    poolcheck(tmp_path, "repro", "report.json", "--out=bugs")
    assert (reproduce(), reproduce(CFLAGS="-DMENDED")) == ([1], [0])


@pytest.mark.slow
def test_sigkill_leaves_no_build_folder_and_no_server(tmp_path):
    def servers():
        found = (each.info["cmdline"] or [""] for each in psutil.process_iter(["cmdline"]))
        return [words for words in found if words[0].startswith(str(scratch))]

    (scratch := tmp_path / "tmp").mkdir()
    cases = case_file(tmp_path, line("max", [14, 1], 1, dtype="int32"))  # It sleeps.
    command = [*COMMAND, "replay", cases, "-b", DATA / "native/antics.c", "--jobs=1"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as run:
        wait_until(servers)
        run.kill()
    wait_until(lambda: not servers() and not list(scratch.glob("poolcheck-*")))
