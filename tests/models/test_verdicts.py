"""`poolcheck model` on ONNX files: the verdicts."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from driving import HOSTILE, backend_file, in_process, poolcheck, run_script
from onnx_models import model, on_onnxruntime, outcomes, parsed, pools, saved

from poolcheck.models.probes import Probe, probes

CEIL = "kernel_shape=[2], strides=[2], ceil_mode=1"
# On 5 cells it gives 3, where ONNX before opset 22 infers 4.
MISINFERRED = f"MaxPool<{CEIL}, pads=[1,1]>"
QUANTIZED = f"""(uint8[1,1,3] x) => (uint8[] y) <float s = {{1}}, uint8 z = {{0}}> {{
    real = DequantizeLinear(x, s, z)
    pooled = AveragePool<{CEIL}, count_include_pad=1>(real)
    y = QuantizeLinear(pooled, s, z)
}}"""


def test_a_quantised_average_is_run_as_the_optimiser_fuses_it(tmp_path):
    path = saved(tmp_path, QUANTIZED)
    assert on_onnxruntime(path, np.uint8([[[10, 20, 30]]]))[0].tolist() == [[[15, 15]]]
    ran = model(tmp_path, path, backends=["onnxruntime", "onnxruntime@optimization=none"])
    assert (ran.status, ran.outcomes) == (1, ["fail", "pass"])
    assert ran.failing[0]["case"]["quantization"]["scale"] == 1
    assert "count_include_pad off" in ran.report["nodes"][0]["advice"][0]


def test_each_way_to_write_it_is_run_as_written(tmp_path):
    text = f"""(float[1,4,5] x, uint8[1,4,5] q) => (float[] a, uint8[] d, uint8[] e)
    <float s = {{0.1}}, float fine = {{0.001}}, int8 w = {{-3}}, uint8 z = {{0}}> {{
        signed = QuantizeLinear(x, s, w)  real = DequantizeLinear(signed, s, w)
        pooled = AveragePool<{CEIL}, count_include_pad=1>(real)  flat = Flatten(pooled)
        stored = QuantizeLinear(flat, s, w)  a = DequantizeLinear(stored, s, w)
        d = com.microsoft.QLinearAveragePool<{CEIL}, count_include_pad=1>(q, s, z, fine, z)
        e = com.microsoft.QLinearAveragePool<{CEIL}>(q, s, z, fine, z)
    }}"""
    assert outcomes(model(tmp_path, saved(tmp_path, text))) == ["fail", "fail", "pass"]


def test_a_pad_is_run_with_its_pool(tmp_path):
    text = """(float[1,1,4] x) => (float[] y) <int64[6] pads = {0,0,1,0,0,1}> {
        padded = Pad(x, pads)  y = MaxPool<kernel_shape=[2], strides=[2]>(padded)
    }"""
    path = saved(tmp_path, text)
    is_right = on_onnxruntime(path, np.float32([[[-1, -2, -3, -4]]]))[0].tolist() == [[[0, -2, 0]]]
    (pool,) = pools(path)
    asked = [probe.asked() for probe in probes(Probe(pool.case, pool.excerpt))]
    (padded,) = [case for case in asked if "Pad<" in case.graph]
    assert np.sign(padded.values()).tolist() == [[[0, -1, -1, -1, -1, 0]]]
    assert model(tmp_path, path).status == (not is_right)


@pytest.mark.slow
def test_a_wrongly_inferred_size_fails_only_where_it_does_harm(tmp_path):
    text = f"""(float[1,1,5] x) => (int64[] size, float[] joined, float[] flat, float[] next)
    <int64[1] zero = {{0}}, int64[1] rest = {{-1}}> {{
        a = {MISINFERRED}(x)  later = Relu(a)  size = Shape(later)
        b = {MISINFERRED}(x)  other = MaxPool<kernel_shape=[3]>(x)
        joined = Concat<axis=1>(b, other)
        c = {MISINFERRED}(x)  sides = Shape(c)  batch = Gather(sides, zero)
        wanted = Concat<axis=0>(batch, rest)  flat = Reshape(c, wanted)
        next = AveragePool<kernel_shape=[2]>(c)
    }}"""
    backends = ["onnxruntime", "onnxruntime@optimization=none", "onnx-reference"]
    ran = model(tmp_path, saved(tmp_path, text, 19), backends=backends)
    assert (ran.status, outcomes(ran)) == (1, ["fail", "fail", "pass", "pass", "pass"])
    assert outcomes(ran, backends[1])[:2] == ["pass", "fail"]
    assert "fail" not in outcomes(ran, "onnx-reference")
    assert {finding["kind"] for finding in ran.failing} == {"shape", "rejects-valid"}
    assert ran.report["nodes"][-1]["input_shape"] == [1, 1, 3]
    assert "opset 22" in ran.report["nodes"][0]["advice"][0]
    assert model(tmp_path, saved(tmp_path, text, 22)).status == 0


@pytest.mark.slow
def test_a_fault_of_the_neighbours_can_be_replayed_and_reproduced(tmp_path):
    text = f"(float[2,8,41] x) => (int64[] size) {{ y = {MISINFERRED}(x)  size = Shape(y) }}"
    ran = model(tmp_path, saved(tmp_path, text, 19), "--json", "model.json")
    replayed = poolcheck(tmp_path, "replay", "model.json", "-j", "1")
    assert (ran.status, replayed.status) == (1, 1)
    assert replayed.failing[0]["case"]["input_shape"][:2] == [1, 1]
    poolcheck(tmp_path, "repro", "model.json", "--out", "bugs")
    (script,) = (tmp_path / "bugs").rglob("*.py")
    done = run_script(script)
    assert "AssertionError: want (1, 1, 2), got (1, 1, 3)" in done.stderr


@pytest.mark.slow
def test_a_node_that_the_target_cannot_run_is_no_all_clear(tmp_path):
    path = saved(
        tmp_path, "(double[1,1,4] x) => (double[] y) {y = AveragePool<kernel_shape=[2]>(x)}"
    )
    ran = model(tmp_path, path)
    (node,) = ran.report["nodes"]
    assert (ran.status, node["status"], "float64" in node["reason"]) == (2, "skipped", True)
    assert "No failing findings" not in ran.out
    beside = model(tmp_path, path, backends=["onnxruntime", "onnx-reference"])
    assert (beside.status, "nothing was judged on onnxruntime" in beside.err) == (2, True)


@pytest.mark.slow
def test_a_sweep_says_at_which_sizes_the_backends_part(tmp_path):
    text = (
        f"(float[n,2,length] x) => (float[] y) {{y = AveragePool<{CEIL}, count_include_pad=1>(x)}}"
    )
    options = "--dim", "length=4..9", "--junit", "junit.xml"
    ran = model(tmp_path, saved(tmp_path, text), *options, backends=["onnxruntime", "ncnn"])
    assert (ran.status, outcomes(ran, "ncnn")) == (1, ["pass", "differs"] * 3)
    assert [node["input_shape"] for node in ran.report["nodes"]] == [
        [1, 2, n] for n in range(4, 10)
    ]
    assert "<failure" in (tmp_path / "junit.xml").read_text()
    assert "ncnn differs at length=5, 7, 9: the divisor counts" in ran.out
    assert "to avoid it: turn count_include_pad off" in ran.out
    assert [node["sizes"]["length"] for node in ran.report["whole"]] == list(range(4, 10))


@pytest.mark.slow
def test_every_kind_of_pool_is_checked_and_the_rest_are_counted(tmp_path):
    text = """(float[1,2,6,6] x, uint8[1,2,6,6] q, float[1,1,2,2,2,2] deep) => (float[] a)
    <float s = {0.5}, float t = {0.02}, uint8 z = {3}, int8 w = {-5}, int64[2] planes = {-1,-2},
     int64[1] channels = {1}, int64[8] pads = {0,0,1,0,0,0,0,2}, int64[2] middle = {1,2}> {
        a = LpPool<kernel_shape=[2,2], p=3>(x)
        b = ReduceMean(x, planes)
        c = ReduceMax<keepdims=0>(x, middle)
        no_pool = ReduceMean(x, channels)
        d = com.microsoft.QLinearAveragePool<kernel_shape=[2,2]>(q, s, z, t, z)
        e = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(d, s, z, s, z)
        f, where = MaxPool<kernel_shape=[2,2], strides=[2,2], storage_order=1>(x)
        g = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(f, where)
        padded = Pad<mode="reflect">(x, pads)  h = AveragePool<kernel_shape=[3,3]>(padded)
        real = DequantizeLinear(q, s, z)  i = GlobalAveragePool(real)  flat = Flatten(i)
        stored = QuantizeLinear(flat, t, w)
        j = MaxPool<kernel_shape=[1,1,1,1]>(deep)
        k = MaxPool<kernel_shape=[9,9]>(x)
        l = local.FancyPool(x)
        m = GlobalMaxPool(l)
    }"""
    path = saved(tmp_path, text, 18)
    ran = model(tmp_path, path)
    assert (ran.status, outcomes(ran)) == (2, ["pass"] * 9 + ["skipped"] * 4)
    assert all(node["reason"] for node in ran.report["nodes"][9:])
    assert "13 pooling nodes: 9 checked, 4 skipped" in ran.out.splitlines()[-1]
    assert model(tmp_path, path, "--allow-skipped").status == 0


def test_an_own_backend_gets_real_shapes_and_no_op_that_it_has_not_named(tmp_path):
    source = """def pool(case, x):
    assert case.op == "avg" and not case.quantization
    return plain.forward(case, x) + (x.shape[1] == 40)"""
    text = """(float[1,40,9] x, uint8[1,2,9] q) => (float[] a) <float s = {1}, uint8 z = {0}> {
        a = AveragePool<kernel_shape=[2]>(x)
        b = LpPool<kernel_shape=[2]>(x)
        real = DequantizeLinear(q, s, z)  c = AveragePool<kernel_shape=[2]>(real)
        stored = QuantizeLinear(c, s, z)
    }"""
    mine = backend_file(tmp_path, source)
    ran = model(tmp_path, saved(tmp_path, text), backends=[mine])
    assert (ran.status, outcomes(ran, mine)) == (1, ["fail", "unsupported", "pass"])
    assert "given floats" in ran.report["nodes"][2]["reason"]


@pytest.mark.slow
def test_a_difference_exits_1_until_the_baseline_has_it(tmp_path):
    path = saved(tmp_path, f"(float[1,2,13] x) => (float[] y) {{y = {MISINFERRED}(x)}}", 22)
    gate = "--baseline", "known.toml"
    ran = model(tmp_path, path, backends=["ncnn"])
    assert (ran.status, outcomes(ran, "ncnn")) == (1, ["differs"])
    assert model(tmp_path, path, *gate, "--update-baseline", backends=["ncnn"]).status == 0
    assert model(tmp_path, path, *gate, backends=["ncnn"]).status == 0
    text = f"(float[1,2,13] x) => (float[] y) {{y = AveragePool<{CEIL}, count_include_pad=1>(x)}}"
    assert model(tmp_path, saved(tmp_path, text), *gate, backends=["ncnn"]).status == 1


@pytest.mark.slow
def test_a_known_fault_does_not_fail_the_gate(tmp_path):
    path, gate = saved(tmp_path, QUANTIZED), ("--baseline", "known.toml")
    assert model(tmp_path, path, *gate, "--update-baseline").status == 0
    ran = model(tmp_path, path, *gate)
    assert (ran.status, [finding["known"] for finding in ran.failing]) == (0, [True])


def test_a_known_region_does_not_excuse_a_node_that_passed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """def pool(case, x):
    y = plain.forward(case, x)
    if case.kernel == (2,):
        y[..., [0, -1]] = np.maximum(y[..., [0, -1]], 0)
        return y
    return OTHER"""
    text = """(float[1,8,9] x) => (float[] y, float[] z) {
        y = MaxPool<kernel_shape=[2], pads=[1,1]>(x)  z = MaxPool<kernel_shape=[3], pads=[1,1]>(x)
    }"""
    mine = backend_file(tmp_path, source.replace("OTHER", "y"))
    command = "model", saved(tmp_path, text), "-b", mine, "--baseline", "known.toml"
    assert in_process(*command, "--update-baseline").status == 0
    assert in_process(*command).status == 0
    backend_file(tmp_path, source.replace("OTHER", "y * 0 - 7"))
    ran = in_process(*command)
    (new,) = ran.new
    assert (ran.status, "Gate passed" in ran.out) == (1, False)
    assert "MaxPool_1" in ran.report["model"]["finding_nodes"][new["id"]]


def test_a_name_stays_text(tmp_path):
    hostile = parsed(QUANTIZED)
    hostile.graph.node[1].name = hostile.graph.node[1].output[0] = HOSTILE
    hostile.graph.node[2].input[0] = HOSTILE
    onnx.save(hostile, tmp_path / "net.onnx")
    ran = model(tmp_path, "net.onnx", "--html", "page.html")
    assert (ran.status, ran.report["nodes"][0]["name"]) == (1, HOSTILE)
    assert "\x1b" not in ran.out + ran.err
    assert "<b>x" not in (tmp_path / "page.html").read_text()


def test_a_symbolic_size_is_asked_for(tmp_path):
    path = saved(tmp_path, "(float[n,1,height] x) => (float[] y) {y = GlobalMaxPool(x)}")
    ran = model(tmp_path, path)
    assert (ran.status, "--dim height=SIZE" in ran.err) == (2, True)


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in other units elsewhere")
def test_inline_weights_take_no_memory(tmp_path):
    network = parsed("(float[1,1,4] x) => (float[] y) {y = GlobalMaxPool(x)}")
    onnx.save(network, tmp_path / "light.onnx")
    network.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2**24, "f4"), "weight"))
    onnx.save(network, tmp_path / "heavy.onnx")
    code = """import pathlib, resource
from poolcheck.models.reading import Request, read_model
for name in "light.onnx", "heavy.onnx":
    read_model(Request(pathlib.Path(name)))
    print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    light, heavy = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).split()
    assert int(heavy) - int(light) < 2**14  # In kB: a quarter of the weights.
