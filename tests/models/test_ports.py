"""Ports that `model` must not clear, and right ones that it must not blame."""

import numpy as np
import onnx
import pytest
from driving import backend_file, in_process
from onnx_models import parsed, pools, read_model, saved

AVERAGE = "AveragePool<kernel_shape=[2], strides=[2]>"
MAXIMUM = "MaxPool<kernel_shape=[2], strides=[2]>"
RIGHT, SWAPPED = f"r = Relu(x) t = {AVERAGE}(r)", f"r = {AVERAGE}(x) t = Relu(r)"
PLAIN = "(float[1,2,length] x) => (float[] t) { NODES }"
BRANCHED = f"""(float[1,1,16] x, int64 sr) => (float[] y) <int64 rate = {{16000}}> {{
    c = Equal(sr, rate)
    y = If(c) <then_branch = a () => (float[] t) {{ NODES }},
               else_branch = b () => (float[] t) {{ t = {MAXIMUM}(x) }}>
}}"""
X = np.random.default_rng(0).normal(size=(1, 1, 16))


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def against(text, theirs, ours, *options, backend="onnxruntime"):
    """`text` with each in place of NODES."""
    saved(".", text.replace("NODES", theirs), name="source.onnx")
    saved(".", text.replace("NODES", ours))
    return in_process("model", "net.onnx", "--against", "source.onnx", "-b", backend, *options)


def verdicts(ran):
    return [each["verdict"] for each in ran.report["model"]["verdicts"]]


def test_a_pool_that_no_run_reaches_is_not_cleared():
    ran = against(BRANCHED, RIGHT, SWAPPED)
    assert (ran.status, verdicts(ran), "no run reached it" in ran.err) == (2, ["unchecked"], True)


def test_a_pool_that_no_run_reaches_is_not_cleared_by_a_change_before_it():
    text = f"""(float[1,1,16] x, int64 sr) => (float[] y) <int64 rate = {{16000}}> {{
        c = Equal(sr, rate)  p = NODES(x)
        y = If(c) <then_branch = a () => (float[] t) {{ t = {AVERAGE}(p) }},
                   else_branch = b () => (float[] t) {{ t = Relu(p) }}>
    }}"""
    ran = against(text, MAXIMUM, AVERAGE)
    assert (ran.status, [node["status"] for node in ran.report["nodes"]]) == (
        1,
        ["checked", "skipped"],
    )


@pytest.mark.parametrize(
    ("nodes", "status"), [(SWAPPED, 1), pytest.param(RIGHT, 0, marks=pytest.mark.slow)]
)
def test_real_inputs_reach_both_branches(nodes, status):
    np.savez("fast.npz", x=X, sr=16000)
    np.savez("slow.npz", sr=8000)
    ran = against(BRANCHED, RIGHT, nodes, "--input", "fast.npz", "--input", "slow.npz")
    assert ran.status == status


@pytest.mark.slow
@pytest.mark.parametrize(("turns", "status"), [(0, 2), (2, 0)])
def test_a_loop_reaches_its_pool_only_if_it_turns(turns, status):
    text = """(float[1,1,16] x, int64 n) => (float[] y) <bool yes = {1}> {
        y = Loop<body = body (int64 i, bool go, float[1,1,16] v) => (bool on, float[1,1,16] w) {
            on = Identity(go)  w = MaxPool<kernel_shape=[3], pads=[1,1]>(v)
        }>(n, yes, x)
    }"""
    np.savez("in.npz", n=turns)
    assert against(text, "", "", "--input", "in.npz").status == status


def test_eight_bits_do_not_clear_a_pool_that_gives_other_values():
    # The offset leaves the outputs within 5% of each other, which 8 bits would be allowed.
    text = """(float[1,2,64] raw) => (float[] y)
    <float s = {0.03}, int8 z = {0}, float offset = {20}> { NODES  y = Add(t, offset) }"""
    quantized = f"q = QuantizeLinear(raw, s, z)  x = DequantizeLinear(q, s, z)  {SWAPPED}"
    ran = against(text, f"x = Identity(raw)  {RIGHT}", quantized)
    assert (ran.status, "look at the nodes just before" in ran.report["nodes"][0]["changed"]) == (
        1,
        True,
    )


@pytest.mark.slow
def test_an_8_bit_input_gets_noise_from_the_range_that_it_is_quantised_for():
    # Between 0 and 1 the two agree, and the port's own range makes that a single value.
    text = """(float[1,2,64] raw) => (float[] t)
    <float s = {1}, uint8 z = {0}, float middle = {128}> { NODES }"""
    start = "q = QuantizeLinear(raw, s, z)  d = DequantizeLinear(q, s, z)  x = Sub(d, middle)  "
    assert against(text, f"x = Sub(raw, middle)  {RIGHT}", start + SWAPPED).status == 1
    assert against(text, f"x = Sub(raw, middle)  {RIGHT}", start + RIGHT).status == 0


@pytest.mark.slow
def test_a_tolerance_says_what_counts_as_the_same():
    text = "(float[1,1,8] raw) => (float[] t) <float one = {1}, float more = {1.02}> { NODES }"
    sides = [f"x = Mul(raw, {factor})  t = {MAXIMUM}(x)" for factor in ("one", "more")]
    statuses = [
        against(text, *sides, *given).status
        for given in ([], ["--tolerance=0.05"], ["--tolerance=0.01"])
    ]
    assert statuses == [1, 0, 1]


@pytest.mark.slow
def test_a_relu_may_change_places_with_a_maximum():
    sides = f"r = Relu(x) t = {MAXIMUM}(r)", f"r = {MAXIMUM}(x) t = Relu(r)"
    assert against(PLAIN, *sides, "--dim", "length=8").status == 0


@pytest.mark.slow
def test_swapped_outputs_are_a_change():
    text = f"(float[1,1,8] x) => (float[] a, float[] b) {{ t = {MAXIMUM}(x)  NODES }}"
    ran = against(text, "a = Sin(t) b = Cos(t)", "b = Sin(t) a = Cos(t)")
    assert (ran.status, "No pool explains it" in ran.out) == (1, True)


@pytest.mark.slow
def test_a_source_that_cannot_be_run_clears_nothing():
    ran = against(
        PLAIN, f"r = {MAXIMUM}(x) t = local.Mine(r)", f"t = {MAXIMUM}(x)", "--dim=length=8"
    )
    assert (ran.status, verdicts(ran)) == (2, ["unchecked"])


@pytest.mark.slow
def test_a_static_source_is_run_at_other_sizes_too():
    text = """(float[1,1,LENGTH] x) => (float[] y) <float[1,1,2] w = {1, 1}> {
        t = MaxPool<kernel_shape=[3], pads=[1,1]>(x)  y = Conv<strides=[2], pads=[0,END]>(t, w)
    }"""
    saved(".", text.replace("LENGTH", "8").replace("END", "0"), name="source.onnx")
    saved(".", text.replace("LENGTH", "length").replace("END", "1"))
    ran = in_process(
        "model", "net.onnx", "--against=source.onnx", "-bonnxruntime", "--dim=length=8..10"
    )
    assert (ran.status, verdicts(ran)) == (2, ["safe", "unchecked", "safe"])


def test_the_whole_model_does_not_pass_on_a_backend_that_never_ran_it(tmp_path):
    mine = backend_file(tmp_path, "def pool(case, x):\n    return plain.forward(case, x)")
    ran = against(PLAIN, RIGHT, RIGHT, "--dim", "length=8..9", backend=mine)
    (row,) = (
        line for line in ran.out.splitlines() if line.split()[1:4] == ["the", "whole", "model"]
    )
    assert (ran.status, verdicts(ran), row.split()[0]) == (0, ["pools agree"] * 2, "partly")
    assert ran.report["whole"][0]["outcomes"] == {}
    assert "length is axis 2 of 'x'" in ran.out
    assert ran.report["backends"][0]["dtypes"]["float32"] == 2


@pytest.mark.slow
def test_weights_behind_a_link_are_read(tmp_path):
    """A Hugging Face cache holds links, which lead to files with other names in another folder."""
    text = f"(float[1,1,8] x) => (float[] y) {{ c = Conv(x, w)  y = {MAXIMUM}(c) }}"
    model, blobs, folder = parsed(text), tmp_path / "blobs", tmp_path / "snapshots" / "main"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((4, 1, 1), "f4"), "w"))
    blobs.mkdir()
    folder.mkdir(parents=True)
    onnx.save(model, "source.onnx")
    onnx.save(
        model, blobs / "net.onnx", save_as_external_data=True, location="data", size_threshold=0
    )
    for name in "net.onnx", "data":
        (folder / name).symlink_to((blobs / name).rename(blobs / f"hash of {name}"))
    backends = "-bonnxruntime", "-bonnx-reference", "-bpnnx"
    ran = in_process("model", folder / "net.onnx", "--against=source.onnx", *backends)
    assert (ran.status, verdicts(ran)) == (0, ["safe"] * 3)


@pytest.mark.slow
@pytest.mark.parametrize("tail", ["mean", "adaptive"])
def test_an_axis_that_the_model_drops_is_not_asked_of_the_target(tmp_path, tail):
    import torch
    from torch_models import exported

    def forward(x):
        pooled = torch.nn.functional.adaptive_avg_pool1d
        return x.relu().mean(-1) if tail == "mean" else pooled(x, 1).flatten(1)

    assert in_process("model", exported(tmp_path, forward, (1, 8, 48)), "-bpnnx").status == 0


def paddle_model(name, forward, shapes):
    import paddle

    main = paddle.static.Program()
    with paddle.static.program_guard(main):
        inputs = [paddle.static.data(each, shape) for each, shape in shapes.items()]
        executor = paddle.static.Executor(paddle.CPUPlace())
        paddle.static.save_inference_model(name, inputs, [forward(*inputs)], executor, program=main)


@pytest.fixture
def paddle():
    import paddle

    paddle.enable_static()
    yield paddle
    paddle.disable_static()


@pytest.mark.slow
@pytest.mark.parametrize(("counted", "status"), [(1, 1), (0, 0)])
def test_a_source_means_what_its_own_library_computes(paddle, counted, status):
    """Paddle does not count SAME's pads, although it is told to."""
    average = paddle.nn.functional.avg_pool2d
    paddle_model("same", lambda x: average(x, 2, 2, "SAME", exclusive=False), {"x": [1, 1, -1, 2]})
    settings = (
        f'kernel_shape=[2,2], strides=[2,2], auto_pad="SAME_UPPER", count_include_pad={counted}'
    )
    saved(".", f"(float[1,1,height,2] x) => (float[] y) {{y = AveragePool<{settings}>(x)}}")
    ran = in_process(
        "model", "net.onnx", "--against=same.json", "-bonnxruntime", "--dim=height=8..20"
    )
    changed = [node["sizes"]["height"] for node in ran.report["nodes"] if node["changed"]]
    assert (ran.status, changed) == (status, list(range(9, 20, 2)) * status)


@pytest.mark.slow
def test_a_pdmodel_has_its_inputs_in_their_own_order(tmp_path, paddle):
    with paddle.pir_utils.OldIrGuard():
        pooled = paddle.nn.functional.max_pool2d
        paddle_model("old", lambda a, b: pooled(a - b, 2), dict.fromkeys("ab", (1, 1, 4, 4)))
    text = """(float[1,1,4,4] p, float[1,1,4,4] q) => (float[] y) {
        d = Sub(p, q)  y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(d)
    }"""
    assert (
        in_process("model", saved(".", text), "--against=old.pdmodel", "-bonnxruntime").status == 0
    )


def test_height_follows_the_layout_of_the_input(tmp_path):
    text = """(float[1,a,b,8] x) => (float[] y) {
        t = Transpose<perm=[0,3,1,2]>(x)  y = GlobalMaxPool(t)
    }"""
    path = saved(tmp_path, text)
    assert pools(path, "height=5", "width=7")[0].input_shape == (1, 8, 5, 7)


def test_a_name_in_the_source_comes_before_a_word(tmp_path):
    text = f"(float[BATCH,1,LENGTH] x) => (float[] y) {{y = {MAXIMUM}(x)}}"
    source = saved(tmp_path, text.replace("BATCH", "b").replace("LENGTH", "n"), name="source.onnx")
    path = saved(tmp_path, text.replace("BATCH", "unk0").replace("LENGTH", "unk1"))
    found = read_model(path, "n=15..16", source=source)
    assert [size.inputs["x"] for size in found.sizes] == [(1, 1, 15), (1, 1, 16)]
    assert found.dimensions[0].place == "axis 2 of 'x'"


@pytest.mark.slow
@pytest.mark.parametrize("value", [0, np.nan])
def test_an_input_on_which_any_pool_agrees_clears_nothing(value):
    np.savez("blank.npz", x=np.full((1, 2, 8), value))
    assert against(PLAIN, RIGHT, SWAPPED, "--input", "blank.npz").status == 2


ROUTES = """import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
def run(model, inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs)})
def without_sine(model):
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Sin", "Identity")
    return model
def through(module, examples):
    import torch
    return torch.export.export(module, examples).module()
"""


@pytest.mark.slow
def test_a_runtime_an_optimiser_and_a_compiler_get_the_whole_model(tmp_path):
    import torch
    from torch_models import exported

    (tmp_path / "mine.py").write_text(ROUTES)
    path = saved(".", f"(float[1,1,8] x) => (float[] y) {{t = {MAXIMUM}(x)  y = Sin(t)}}")
    ran = in_process(
        "model", path, "-bonnx@run=mine.py:run", "-bonnx@optimize=mine.py:without_sine"
    )
    assert (ran.status, verdicts(ran), ran.outcomes) == (1, ["safe", "unsafe"], ["pass", "pass"])
    network = torch.nn.Sequential(torch.nn.Conv1d(1, 2, 3), torch.nn.MaxPool1d(2))
    ran = in_process(
        "model", exported(tmp_path, network, (1, 1, 8)), "-btorch@through=mine.py:through"
    )
    assert (ran.status, verdicts(ran)) == (0, ["safe"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "last"), [("Sub(raw, middle)", "Cos"), ("Mul(raw, tiny)", "Neg")]
)
def test_noise_that_dies_before_a_pool_does_not_clear_it(first, last):
    text = f"""(float[1,2,8] raw) => (float[] y) <float middle = {{128}}, float tiny = {{1e-8}}> {{
        x = {first}  NODES  y = {last}(t)
    }}"""
    assert against(text, RIGHT, SWAPPED).status == 2
