import json
import re
import shutil
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import right_kernels
from driving import HOSTILE, ROOT, case_file, line, mutant, poolcheck, program
from onnx import numpy_helper

from poolcheck import Case, Result, UsageError, expected, suites
from poolcheck.arrays import inputs
from poolcheck.dialects.dialect import PORTABLE, Dialect, dialect_of
from poolcheck.oracles import feed
from poolcheck.oracles.differences import compare
from poolcheck.oracles.reading import reference_for
from poolcheck.reports import c_header
from poolcheck.reports.vectors import export, vector

INT8 = {"dtype": "int8", "quantization": {"scale": 0.5, "zero_point": 3}}
REQUANTISED = {"dtype": "uint8", "quantization": {"scale": 1, "zero_point": 9, "output_scale": 0.7}}
PLANES = {"input_shape": [2, 3, 4, 5]}
OPT_IN = [
    PLANES | {"op": "avg", "kernel": 3, "pads": 1, "count_include_pad": True} | INT8,
    PLANES | {"op": "max", "kernel": 2} | INT8,
    line("avg", [1, 20, 200, 255], 2) | REQUANTISED,
    PLANES | {"op": "lp", "kernel": 2, "pads": 1, "p": 3},
    PLANES | {"op": "global_lp", "p": 2},
    PLANES | {"op": "max_unpool", "kernel": 2, "stride": 2},
]


def parsed(*cases):
    return list(map(Case.from_dict, cases))


def vector_of(case, dialect="portable"):
    return vector(Case.from_dict(case), dialect_of(dialect))


def test_a_vector_has_all_that_another_runner_needs(tmp_path):
    cases = [line("avg", [1, 2], 2, pads=[0, 1], gradient=True), line("max", [1], 1, stride=0)]
    assert (
        poolcheck(tmp_path, "export", "--out=out", "--suite", case_file(tmp_path, *cases)).status
        == 0
    )
    average, invalid = map(json.loads, (tmp_path / "out/vectors.jsonl").read_text().splitlines())
    assert (average["output_shape"], average["values"]) == ([1, 1, 2], [1.5, 2])
    assert (average["grad_output"], average["gradient"]) == ([1, 2], [0.5, 2.5])
    assert all(0 < bound < 1e-6 for bound in average["bounds"])
    assert invalid["expect"] == "error"
    replayed = poolcheck(tmp_path, "replay", "out/vectors.jsonl", "-b", mutant("plain"))
    assert replayed.outcomes == ["pass", "pass"]


def test_a_quantised_tie_allows_both_steps():
    found = vector_of(line("avg", [1, 2, 4], 2, **INT8))
    assert (found["values"], found["bounds"]) == ([1.5, 3], [0.5, 0])


def test_an_lp_vector_says_where_there_is_no_one_answer():
    found = vector_of(line("lp", [1, 4, -1], 1, p=0.5, gradient=True), "torch")
    assert (found["open"], found["gradient_open"]) == ([2], [2])
    assert found["values"][:2] + found["gradient"][:2] == pytest.approx([1, 4, 1, 2])


def test_an_unpool_vector_has_the_pooled_arrays():
    found = vector_of(line("max_unpool", [1, 5, 2], 2))
    pooled = [found[f"pooled_{part}"] for part in ("shape", "values", "indices")]
    assert (pooled, found["values"]) == ([[1, 1, 2], [5, 5], [1, 1]], [0, 5, 0])


def test_only_what_the_dialect_leaves_open_is_open():
    ceil = {"stride": 2, "ceil_mode": True}
    overhang = line("avg", [1, 2, 3], 2, count_include_pad=True, **ceil)
    assert [vector_of(overhang, name)["open"] for name in ("openvino", "onnx")] == [[1], []]
    assert (
        vector_of(line("max", [1, 2, 3], 2, auto_pad="VALID", **ceil), "onnx")["expect"]
        == "anything"
    )
    assert vector_of(line("avg", [6e4, 6e4], 2, dtype="float16", divisor_override=1))["open"] == [0]


def is_within(got, found, values, bounds, open_):
    got, want = inputs.widened(got).ravel(), np.array(list(map(float, found[values])))
    right = (abs(got - want) <= found[bounds]) | (got == want) | (np.isnan(got) & np.isnan(want))
    return np.delete(right, found[open_]).all()


@pytest.mark.parametrize(
    ("kernel", "asked"),
    [
        ("ties_away_from_zero", {"quantized": True}),
        ("lp_in_float32", {"ops": ["lp", "global_lp"]}),
    ],
)
@np.errstate(all="ignore")
def test_a_right_kernel_passes_the_vectors_by_the_documented_rule(kernel, asked):
    kernel = getattr(right_kernels, kernel)
    for case in list(suites.cases("grid", "quick", **asked))[::8]:
        case = case.replace(return_indices=False)
        found = json.loads(json.dumps(vector(case, PORTABLE), allow_nan=False))
        if found["expect"] != "output":
            continue
        assert is_within(kernel.forward(case, case.array()), found, "values", "bounds", "open")
        if case.gradient and not found.get("ties"):
            gradient = kernel.backward(case, case.array(), np.array(found["grad_output"]))
            assert is_within(gradient, found, "gradient", "gradient_bounds", "gradient_open")


def test_the_default_export_has_two_formats_and_no_opt_in_op(tmp_path):
    ran = poolcheck(tmp_path, "export", "--out=out", "--suite=regressions", "--suite=invalid")
    lines = (tmp_path / "out/vectors.jsonl").read_text().splitlines()
    assert not any(Case.from_dict(json.loads(each)["case"]).variant.is_opt_in for each in lines)
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == {"vectors.jsonl", "onnx"}
    assert f"Wrote {len(lines):,} vectors" in ran.out


def test_onnx_directories_pass_the_checker_and_run_in_onnxruntime(tmp_path):
    lines = (ROOT / "suites/upstream.jsonl").read_text().splitlines()
    cases = [case for case in map(json.loads, lines[::4]) if "pnnx" not in case["name"]]
    cases.append(PLANES | {"op": "max", "kernel": 2, "return_indices": True})
    cases += [case | {"name": f"opt-in {number}"} for number, case in enumerate(OPT_IN)]
    export(parsed(*cases), PORTABLE, tmp_path, True)
    folders = list((tmp_path / "onnx").iterdir())
    assert len(folders) > 20
    assert sum("opt_in" in folder.name for folder in folders) == len(OPT_IN)
    for folder in folders:
        onnx.checker.check_model(model := onnx.load(folder / "model.onnx"), full_check=True)
        if model.graph.node[0].op_type == "GlobalLpPool":
            model.opset_import[0].version = 21  # onnxruntime has no kernel at 22.
        given, wanted = (
            {t.name: numpy_helper.to_array(t) for t in map(onnx.load_tensor, folder.glob(pattern))}
            for pattern in ("*/input_*.pb", "*/output_*.pb")
        )
        session = onnxruntime.InferenceSession(model.SerializeToString())
        slack = json.loads(data.read_text()) if (data := folder / "data.json").exists() else {}
        for got, want in zip(session.run(list(wanted), given), wanted.values(), strict=True):
            np.testing.assert_allclose(got, want, **{"rtol": 0} | slack, err_msg=folder.name)


def named(*names):
    return parsed(*(line("avg", [1, 2], 2, name=name) for name in names))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def onnx_tests_in(folder):
    return sorted(path.parent.name for path in folder.glob("onnx/*/model.onnx"))


@pytest.mark.parametrize("by_first_release", [False, True])
def test_a_used_folder_loses_our_old_tests_and_nothing_else(tmp_path, by_first_release):
    export(named("a", "b", "b", "c"), PORTABLE, tmp_path, True)
    if by_first_release:
        (tmp_path / ".poolcheck-onnx-tests.json").unlink()
    for copy in "test_mine", "test_a_2":
        shutil.copytree(tmp_path / "onnx/test_a", tmp_path / "onnx" / copy)
    (note := tmp_path / "onnx/test_c/note.txt").write_text("mine")
    mine = files_in(tmp_path / "onnx/test_mine")
    assert export(parsed(line("max", [1], 1, name="mine")), PORTABLE, tmp_path, True) == (1, 1)
    assert onnx_tests_in(tmp_path) == ["test_a_2", "test_mine", "test_mine_1"]
    assert (files_in(tmp_path / "onnx/test_mine"), note.read_text()) == (mine, "mine")
    assert not (tmp_path / "onnx/test_a").exists()
    assert (tmp_path / ".poolcheck-replaced/onnx.zip.1.bak").exists() == by_first_release


def test_a_test_that_the_user_has_changed_stays(tmp_path):
    export(named("a", "b"), PORTABLE, tmp_path, True)
    (tmp_path / "onnx/test_a/data.json").write_text('{"atol": 1}')
    changed = files_in(tmp_path / "onnx/test_a")
    export(named("c"), PORTABLE, tmp_path, with_onnx=False)
    assert files_in(tmp_path / "onnx") == changed


@pytest.mark.parametrize("record", ['{"../mine": {}}', "[1]", '{"test_a": 1}', "{"])
def test_a_damaged_record_deletes_nothing(tmp_path, record):
    export(named("a"), PORTABLE, tmp_path, True)
    (tmp_path / "mine").mkdir()
    (tmp_path / ".poolcheck-onnx-tests.json").write_text(record)
    export(named("b"), PORTABLE, tmp_path, True)
    assert (onnx_tests_in(tmp_path), (tmp_path / "mine").exists()) == (["test_a", "test_b"], True)


@pytest.mark.parametrize(
    ("case", "arguments", "said"),
    [
        (line("max", [1], 1), ["--rank=3"], "no cases to export"),
        (line("max", [1], 1, stride=0), ["--format=c"], "no case has an output"),
        (line("max", [1], 1, stride=0), ["--format=onnx"], "no case has one right answer"),
    ],
)
def test_an_export_of_nothing_is_an_error(tmp_path, case, arguments, said):
    ran = poolcheck(
        tmp_path, "export", "--out=out", "--suite", case_file(tmp_path, case), *arguments
    )
    assert (ran.status, said in ran.err, (tmp_path / "out").exists()) == (2, True, False)


def compiled_and_run(folder, *sources):
    flags = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-I.", f"-I{ROOT}/examples"
    subprocess.run([program("gcc"), *flags, *sources, "-o", "test"], cwd=folder, check=True)
    return subprocess.run([folder / "test"], capture_output=True, text=True)


def run_main(folder, body):
    includes = '#include <stdio.h>\n#include "poolcheck_vectors.h"\n#include "poolcheck_vectors.h"'
    (folder / "main.c").write_text(f"{includes}\nint main(void) {{ {body} return 0; }}\n")
    return compiled_and_run(folder, "main.c").stdout


@pytest.mark.slow
def test_a_shim_builds_against_the_vectors_of_what_it_offers(tmp_path):
    path = ROOT / "examples/int8_pool.c"
    ran = poolcheck(tmp_path, "export", "--out=.", "--format=c", "--kilobytes=128", "-b", path)
    assert "did not fit in 128 kB" in ran.out
    right = path.read_text().replace("-INT8_MAX", "INT8_MIN")
    wrong = path.read_text(), right.replace("count / 2", "0"), right.replace("p->clamp_max", "127")
    for source in right, *wrong:
        (tmp_path / "kernel.c").write_text(source)
        done, fails = compiled_and_run(tmp_path, "poolcheck_main.c", "kernel.c"), source != right
        assert (done.returncode, "FAIL" in done.stdout) == (fails, fails), source
        assert re.search(r"^(\d+) of \1 vectors ran", done.stdout, re.M)
    assert (tmp_path / "test").stat().st_size < 128 * 1024 + 100_000  # Relocations and the code.


def test_the_header_compiles_unused_and_keeps_text_as_text(tmp_path):
    name = HOSTILE + " */ ??/ \\0 \u00e9 {{ 1 }} %s"
    c_header.write(named(name), Dialect(name), tmp_path, 1)
    assert run_main(tmp_path, "") == ""
    shown = run_main(tmp_path, 'printf("%s%s", poolcheck_vectors[0].name, POOLCHECK_DIALECT);')
    assert shown == name * 2


def test_a_case_that_does_not_fit_says_how_much_it_needs(tmp_path):
    with pytest.raises(UsageError, match="--kilobytes 17"):
        c_header.write([Case("global_max", (1, 1, 4096))], PORTABLE, tmp_path, 16)


def neighbours(values):
    """The answer, and the answer with every element moved by some steps of its type."""
    bits = values.view(f"i{values.itemsize}")
    return [(bits + np.array(step, bits.dtype)).view(values.dtype) for step in (0, 1, -1, 100)]


def as_c(array):
    """Its bytes, channels last."""
    data = np.moveaxis(array, 1, -1).tobytes()
    aligned = f"union {{ unsigned char bytes[{len(data)}]; double aligned; }}"
    return f"({aligned}){{{{{', '.join(map(str, data))}}}}}.bytes"


@np.errstate(all="ignore")
def test_the_header_judges_every_type_and_op_as_the_oracle_does(tmp_path):
    small = {"input_shape": [2, 2, 3], "kernel": 2}
    cases = [small | {"op": "max", "dtype": dtype, "fill": "extremes"} for dtype in inputs.DTYPES]
    for dtype in inputs.FLOAT_DTYPES:
        cases += [
            small | {"op": "avg", "dtype": dtype, "fill": f}
            for f in ("fractions", "nan", "infinities")
        ]
    cases = parsed(*cases, *OPT_IN, line("max", [1, 2], 1, pads=1), line("avg", [1, 2], 2, **INT8))
    assert c_header.write(cases, PORTABLE, tmp_path, 64) == (len(cases), 0)
    body = "static double in[POOLCHECK_MAX_INPUT_CELLS]; int last = POOLCHECK_CHANNELS_LAST;"
    body += "const poolcheck_vector *v; int memcmp(const void *, const void *, size_t);"
    want = ""
    for number, case in enumerate(cases):
        x, reference = feed(case, PORTABLE)["x"], reference_for(case, PORTABLE)
        body += f"v = poolcheck_vector_at({number}); poolcheck_copy_input(v, in, last);\n"
        body += f'printf("%d", memcmp(in, {as_c(x)}, {x.nbytes}));\n'
        want += "0"
        for y in neighbours(expected(case).values):
            body += f'printf("%d", poolcheck_wrong_value(v, {as_c(y)}, last) >= 0);\n'
            want += str(int(any(each.outcome == "fail" for each in compare(reference, Result(y)))))
    assert run_main(tmp_path, body) == want


def test_the_header_has_the_indices_of_a_maximum_and_of_an_unpool(tmp_path):
    two = {"input_shape": [1, 2, 3], "input": [1, 1, 2, 6, 5, 7], "kernel": 2}
    cases = parsed(two | {"op": "max", "return_indices": True}, two | {"op": "max_unpool"})
    c_header.write(cases, PORTABLE, tmp_path, 1)
    body = """
        int32_t tie[] = {1, 0, 2, 2}, wrong[] = {0, 1, 2, 2}, fed[4];
        poolcheck_copy_indices(poolcheck_vector_at(1), fed, POOLCHECK_CHANNELS_LAST);
        printf("%ld %ld %d %d %d %d",
               poolcheck_wrong_index(poolcheck_vector_at(0), tie, POOLCHECK_CHANNELS_LAST),
               poolcheck_wrong_index(poolcheck_vector_at(0), wrong, POOLCHECK_CHANNELS_LAST),
               fed[0], fed[1], fed[2], fed[3]);
    """
    assert run_main(tmp_path, body) == "-1 1 0 0 2 2"
