"""Runs of the whole model, and what they settle."""

import zipfile

import pytest
from onnx_models import model, outcomes, saved

from poolcheck.findings.model_report import Node
from poolcheck.findings.report import Report
from poolcheck.reports.nodes import node_lines
from poolcheck.reports.pages import markdown_summary

HALVE = "AveragePool<kernel_shape=[2], strides=[2]>"
# As in a feature pyramid: only an even length comes back to its own.
PYRAMID = f"""(float[1,1,length] x) => (float[] y) {{
    half = {HALVE}(x)  twice = Concat<axis=2>(half, half)  y = Add(x, twice)
}}"""


def test_a_size_at_which_the_model_cannot_run_is_no_all_clear(tmp_path):
    ran = model(tmp_path, saved(tmp_path, PYRAMID), "--dim", "length=4..12")
    assert (ran.status, set(outcomes(ran))) == (2, {"pass"})
    skipped = [
        node["sizes"]["length"] for node in ran.report["whole"] if node["status"] == "skipped"
    ]
    assert skipped == [5, 7, 9, 11]


def test_a_size_at_which_only_the_source_runs_is_a_change(tmp_path):
    text = f"(float[1,1,length] x) => (float[] y, float[] half) {{half = {HALVE}(x) y = Relu(x)}}"
    source = saved(
        tmp_path, text.replace("float[] y, float[] half", "float[] half"), name="source.onnx"
    )
    path = saved(tmp_path, PYRAMID.replace("float[] y", "float[] half, float[] y"))
    ran = model(tmp_path, path, "--dim", "length=4..10", "--against", source)
    changed = [node["sizes"]["length"] for node in ran.report["whole"] if node["changed"]]
    assert (ran.status, changed) == (1, [5, 7, 9])


def test_outputs_that_no_pool_explains_fail_and_say_so(tmp_path):
    text = f"(float[1,2,8] x) => (float[] y) {{a = {HALVE}(x)  y = LAST(a)}}"
    source = saved(tmp_path, text.replace("LAST", "Tanh"), name="source.onnx")
    path = saved(tmp_path, text.replace("LAST", "Sin"))
    ran = model(tmp_path, path, "--against", source, "--junit", "junit.xml")
    assert (ran.status, ran.report["nodes"][0]["changed"]) == (1, "")
    assert "the outputs differ by" in ran.out and "No pool explains it" in ran.out
    assert "<failure" in (tmp_path / "junit.xml").read_text()


@pytest.mark.parametrize(("weight", "status"), [(3, 0), (1, 1)])
def test_runs_tell_a_lost_factor_from_one_in_the_next_weights(tmp_path, weight, status):
    def network(name, nodes, weight):
        constants = f"<float three = {{3}}, float[1,1,1] w = {{{weight}}}>"
        text = f"(float[1,1,8] x) => (float[] y) {constants} {{{nodes}  y = Conv(b, w)}}"
        return saved(tmp_path, text, name=name)

    source = network("source.onnx", f"a = {HALVE}(x)  b = Mul(a, three)", 1)
    ran = model(tmp_path, network("net.onnx", f"b = {HALVE}(x)", weight), "--against", source)
    assert (ran.status, "another factor" in ran.report["nodes"][0]["changed"]) == (status, status)


def against(folder, text, theirs, ours, *options):
    """`text` with each in place of NODES."""
    source = saved(folder, text.replace("NODES", theirs), name="source.onnx")
    return model(folder, saved(folder, text.replace("NODES", ours)), "--against", source, *options)


@pytest.mark.parametrize(("ceil_mode", "sizes"), [(0, []), (1, list(range(9, 28, 2)))])
def test_a_pool_that_the_source_lacks_is_settled_at_each_size(tmp_path, ceil_mode, sizes):
    ours = f"a = AveragePool<kernel_shape=[2], strides=[2], ceil_mode={ceil_mode}>(x)"
    text = "(float[1,1,length] x) => (float[] y) <float[1,1,2] w = {0.5, 0.5}> {NODES}"
    theirs = "a = Conv<strides=[2]>(x, w)"
    total = "  y = ReduceSum(a)"  # So that the outputs have one shape.
    ran = against(tmp_path, text, theirs + total, ours + total, "--dim", "length=8..28")
    changed = [node["sizes"]["length"] for node in ran.report["nodes"] if node["changed"]]
    assert (ran.status, changed) == (ceil_mode, sizes)


def test_the_shapes_of_the_outputs_are_compared_at_sizes_that_are_not_run(tmp_path):
    text = f"""(float[1,1,length] x) => (float[] y, float[] half) <float[1,1,2] w = {{1, 1}}> {{
        half = {HALVE}(x)  y = Conv<strides=[2], NODES>(x, w)
    }}"""
    ran = against(tmp_path, text, "pads=[0,0]", "pads=[0,1]", "--dim", "length=8..14")
    changed = [node["sizes"]["length"] for node in ran.report["whole"] if node["changed"]]
    assert (ran.status, changed) == (1, [9, 11, 13])


def test_a_lost_factor_shows_after_a_large_average(tmp_path):
    text = """(float[1,2,224,224] x) => (float[] y) <float half = {0.5}, float bias = {3}> {
        a = GlobalAveragePool(x)  NODES  y = Add(b, bias)
    }"""
    ran = against(tmp_path, text, "b = Mul(a, half)", "b = Identity(a)")
    assert (ran.status, "another factor" in ran.report["nodes"][0]["changed"]) == (1, True)


@pytest.mark.parametrize(("weight", "status"), [(1.3, 0), (1, 2)])
def test_the_rounding_of_8_bits_does_not_vouch_for_a_factor(tmp_path, weight, status):
    text = f"""(float[1,1,8] x) => (float[] y)
    <float s = {{0.004}}, uint8 z = {{0}}, float more = {{1.3}}, float[1,1,1] w = {{{weight}}}> {{
        q = QuantizeLinear(x, s, z)  real = DequantizeLinear(q, s, z)  size = Abs(real)
        a = {HALVE}(size)  NODES
    }}"""
    ran = against(tmp_path, text, "y = Mul(a, more)", "y = Conv(a, w)")
    assert (ran.status, "the outputs cannot settle that" in ran.err) == (status, bool(status))


@pytest.mark.slow
def test_a_program_is_run_with_its_weights_and_nothing_is_unpickled(tmp_path):
    import torch
    from torch_models import exported

    layers = torch.nn.Conv2d(2, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.AdaptiveAvgPool2d(1)
    network = torch.nn.Sequential(*layers).eval()
    source = exported(tmp_path, network, (1, 2, 8, 8))
    with zipfile.ZipFile(source) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(source, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, b"no pickle" if name.endswith(".pt") else content)
    for status in 0, 1:
        torch.onnx.export(network, (torch.ones(1, 2, 8, 8),), tmp_path / "net.onnx", dynamo=False)
        assert model(tmp_path, "net.onnx", "--against", source).status == status
        layers[0].reset_parameters()
    assert model(tmp_path, source, backends=["onnxruntime", "torch"]).status == 0


@pytest.mark.slow
def test_a_paddle_model_is_read_and_compared(tmp_path):
    import paddle

    layers = paddle.nn.Pad2D([1, 1, 0, 0], value=-3.0), paddle.nn.MaxPool2D(2, 2, 1, ceil_mode=True)
    spec = paddle.static.InputSpec([None, 2, None, 6], name="x")
    paddle.jit.save(
        paddle.nn.Sequential(paddle.nn.Conv2D(2, 2, 1), *layers), str(tmp_path / "net"), [spec]
    )
    ran = model(tmp_path, "net.json", "--dim", "height=6", backends=["paddle", "onnxruntime"])
    assert (ran.status, ran.report["nodes"][0]["input_shape"]) == (0, [1, 2, 6, 8])
    text = """(float[1,2,height,6] x) => (float[] y) <int64[8] p = {0,0,0,1,0,0,0,1}> {
        a = Pad(x, p)  y = MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1]>(a)
    }"""
    ran = model(tmp_path, saved(tmp_path, text), "--dim", "height=6", "--against", "net.json")
    assert (ran.status, "Pad [0, 1, 0, 1] with -3" in ran.out) == (1, True)


def test_advice_is_given_once_and_the_summary_fits_on_github():
    differing = {"outcomes": {"ncnn": "differs"}, "details": {"ncnn": "why"}, "advice": ["do so"]}
    nodes = [Node(f"{'層' * 100}{n}", "MaxPool", [1, 1, 8], **differing) for n in range(5000)]
    report = Report(command="model", nodes=[*nodes, Node("last", "MaxPool", [], changed="how")])
    lines = node_lines(report)
    assert sum("do so" in line for line in lines) == 1
    assert any("CHANGED" in line for line in lines) and "more nodes" in lines[-1]
    assert len(markdown_summary(report).encode()) < 2**20


@pytest.mark.parametrize(
    ("outputs", "head"),
    [
        ("int64[] y", "g = GlobalAveragePool(p) y = ArgMax<axis=1>(g)"),
        ("float[] y, float[] z", "d = Sub(p, p) y = Relu(d) z = Exp(x)"),
    ],
    ids=["a label", "a silent output beside a live one"],
)
def test_outputs_that_would_hide_a_lost_pool_prove_nothing(tmp_path, outputs, head):
    text = f"(float[1,1,8] x) => ({outputs}) {{ p = FIRST(x) {head} }}"
    pool = "MaxPool<kernel_shape=[3], pads=[1,1]>"
    source = saved(tmp_path, text.replace("FIRST", pool), name="source.onnx")
    ran = model(tmp_path, saved(tmp_path, text.replace("FIRST", "Identity")), "--against", source)
    assert ran.status == 2
