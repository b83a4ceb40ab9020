"""`poolcheck model` on .pt2 and .param files, and `--against`."""

import zipfile

import pytest
import torch
import torch.nn.functional as F
from driving import poolcheck
from onnx_models import changes, comparisons, model, outcomes, pools, saved, shapes
from torch_models import exported

PARAM = """7767517
6 7
Input in0 0 1 in0
Convolution conv 1 1 in0 a 0=4 1=3 5=1 6=108
Pooling full 1 1 a b 0=0 1=2 2=2 3=1 5=0
Split split 1 2 b c d
Pooling same 1 1 c e 0=0 1=3 11=2 2=2 5=2
Reduction mean 1 1 d f 0=3 1=0 -23303=2,1,2 5=1
"""


def test_a_program_is_read_at_any_size(tmp_path):
    def forward(x):
        y, where = F.max_pool2d(x, 3, 2, 1, return_indices=True)
        return where, F.adaptive_avg_pool2d(y, (None, 2)).mean((2, 3)), F.avg_pool1d(y[0, 0], 2)

    path = exported(tmp_path, forward, (1, 2, 16, 16), dynamic=[2])
    for dim in "height=21", "x:2=21", "rows=21":
        assert shapes(path, dim) == [[1, 2, 21, 16], [1, 2, 11, 8], [1, 2, 11, 2], [11, 8]]
    first, adaptive, _, last = (pool.case for pool in pools(path, "height=21"))
    assert (first.return_indices, first.pads, adaptive.output_size) == (True, (1,) * 4, (11, 2))
    assert (last.unbatched, last.stride, last.count_include_pad) == (True, (2,), True)


def test_a_size_that_a_program_refuses_is_not_checked(tmp_path):
    def forward(x):
        return F.avg_pool1d(x if x.shape[2] % 3 else x[..., 1:], 2)

    path = exported(tmp_path, forward, (1, 1, 8), dynamic=[2])
    assert pools(path, "length=10")[0].input_shape == (1, 1, 10)
    assert "not exported for" in pools(path, "length=9")[0].reason


def test_a_guard_holds_whatever_its_argument_is_called(tmp_path):
    class Net(torch.nn.Module):
        def forward(self, Img):
            return F.avg_pool1d(Img if Img.shape[2] % 3 else Img[..., 1:], 2)

    path = exported(tmp_path, Net(), (1, 1, 8), dynamic=[2])
    assert shapes(path, "length=10") == [[1, 1, 10]]
    assert "not exported for" in pools(path, "length=9")[0].reason


def test_a_pool_gets_the_layout_that_the_program_gives_it(tmp_path):
    def forward(x):
        return [F.max_pool2d(y, 2) for y in (x, x.contiguous(), x.contiguous().transpose(2, 3))]

    path = exported(tmp_path, forward, (1, 3, 4, 6), layout=torch.channels_last)
    layouts = [pool.case.layout for pool in pools(path)]
    assert layouts == ["channels_last", "contiguous", "transposed"]


def test_a_formula_in_a_program_is_never_run(tmp_path):
    path = exported(tmp_path, lambda x: F.avg_pool1d(F.pad(x, (1, 0)), 2), (1, 1, 8), dynamic=[2])
    with zipfile.ZipFile(path) as archive:
        text = archive.read("net/models/model.json").decode()
    with zipfile.ZipFile(path, "w") as archive:
        code = f"open('{tmp_path}/ran', 'w')"
        archive.writestr("net/models/model.json", text.replace("Integer(1)", code))
    assert "cannot work out" in shapes(path)[0]
    assert not (tmp_path / "ran").exists()


def test_a_program_is_judged_by_the_dialect_of_torch(tmp_path):
    path = exported(tmp_path, lambda x: F.avg_pool1d(x, 2, ceil_mode=True), (1, 1, 3))
    ran = poolcheck(tmp_path, "model", path, "-b", "onnxruntime", "-b", "ncnn", "-j", "1")
    assert (ran.status, ran.outcomes) == (1, ["pass", "fail"])


@pytest.mark.slow
def test_a_program_says_which_converter_changes_it(tmp_path):
    def forward(x):
        return F.avg_pool2d(x, 2, divisor_override=3), F.avg_pool2d(x, 2, ceil_mode=True)

    path = exported(tmp_path, forward, (1, 1, 3, 3))
    ran = poolcheck(tmp_path, "model", path, "-b", "torch-onnx", "-b", "pnnx", "-j", "1")
    lost, overhang = (node["outcomes"] for node in ran.report["nodes"])
    assert (ran.status, lost["torch-onnx"]) == (1, "fail")
    assert overhang == {"torch-onnx": "pass", "pnnx": "fail"}


def test_a_param_file_has_the_shapes_and_the_meaning_of_ncnn(tmp_path):
    (path := tmp_path / "net.param").write_text(PARAM)
    assert "--dim height=SIZE --dim width=SIZE" in shapes(path)[0]
    options = "--dim", "height=7", "--dim", "w=8", "-b", "ncnn", "-b", "onnxruntime", "-j", "1"
    ran = poolcheck(tmp_path, "model", path, *options)
    nodes = ran.report["nodes"]
    assert [node["input_shape"] for node in nodes] == [[1, 4, 5, 6], [1, 4, 4, 4], [1, 4, 4, 4]]
    assert (ran.status, nodes[0]["outcomes"]["onnxruntime"]) == (1, "differs")
    assert pools(path, "height=7", "width=8")[1].case.kernel == (2, 3)


def test_a_layer_that_ncnn_lacks_hides_only_what_follows(tmp_path):
    (path := tmp_path / "net.param").write_text(PARAM.replace("Split", "Mine"))
    first, *rest = shapes(path, "height=7", "width=8")
    assert first == [1, 4, 5, 6] and all("no layer 'Mine'" in reason for reason in rest)


def param(folder, *layers):
    """Each layer writes one blob."""
    rows = ["7767517", f"{len(layers) + 1} {len(layers) + 1}", "Input in0 0 1 in0", *layers]
    (path := folder / "net.param").write_text("\n".join([*rows, ""]))
    return path


def test_a_param_file_that_ncnn_cannot_load_is_no_all_clear(tmp_path):
    path = param(tmp_path, "Pooling pool 1 1 in0 a 1=2 2=2", "Mine last 1 1 a out0")
    ran = model(tmp_path, path, "--shape", "in0=1,3,8,8", backends=["ncnn"])
    assert (ran.status, outcomes(ran, "ncnn")) == (2, ["pass"])
    assert "does not load the model: layer Mine" in ran.err


def test_a_sweep_goes_through_sizes_at_which_a_pool_does_not_fit(tmp_path):
    path = param(tmp_path, "Pooling a 1 1 in0 a 1=5 2=2 5=1", "Pooling b 1 1 a out0 1=1")
    ran = model(tmp_path, path, "--dim", "height=1..9", "--dim", "width=9", backends=["ncnn"])
    first = [node["status"] for node in ran.report["nodes"] if node["name"] == "a"]
    assert (ran.status, first) == (2, ["skipped"] * 4 + ["checked"] * 5)


@pytest.mark.parametrize(
    ("settings", "is_changed"),
    [("0=3", False), ("0=3 2=2.0", True), ("0=0 2=0.0625", False), ("0=0", True)],
)
def test_the_coeff_of_a_reduction_counts(tmp_path, settings, is_changed):
    source = saved(tmp_path, "(float[1,2,4,4] x) => (float[] y) {y = GlobalAveragePool(x)}")
    path = param(tmp_path, f"Reduction mean 1 1 in0 out0 {settings} 1=0 -23303=2,1,2 4=1 5=1")
    assert bool(changes(path, source)[0]) == is_changed


def test_a_param_file_takes_its_sizes_from_its_source(tmp_path):
    source = exported(tmp_path, lambda x: F.avg_pool2d(x, 2, ceil_mode=True), (1, 2, 5, 6))
    path = tmp_path / "net.param"
    for counted in 0, 1:
        layer = f"Pooling pool 1 1 in0 out0 0=1 1=2 2=2 5=0 6={counted}"
        path.write_text(f"7767517\n2 2\nInput in0 0 1 in0\n{layer}\n")
        assert len(changes(path, source)[0]) == counted


@pytest.mark.slow
def test_an_adaptive_pool_that_is_frozen_at_one_size_exits_1(tmp_path):
    source = exported(tmp_path, lambda x: F.adaptive_avg_pool1d(x, 2), (1, 1, 4))
    text = """(float[1,1,length] x) => (float[] y) <int64[1] axis = {2}> {
        row = Unsqueeze(x, axis)  pooled = AveragePool<kernel_shape=[1,2], strides=[1,2]>(row)
        y = Squeeze(pooled, axis)
    }"""
    options = "--against", source, "--dim", "length=4..6", "-b", "onnxruntime", "-j", "1"
    ran = poolcheck(tmp_path, "model", saved(tmp_path, text), *options)
    assert (ran.status, [bool(n["changed"]) for n in ran.report["nodes"]]) == (
        1,
        [False, True, True],
    )
    assert "on [1 2 3 4 5 6] it gives [2 5], and the export [1.5 3.5 5.5]" in ran.out


def same_padded(x):
    over = x.shape[2] % 2
    return F.avg_pool1d(F.pad(x, (over, 1), value=-9.0), 3, 2)


COMPUTED_PAD = """(float[1,1,length] x) => (float[] y)
<int64[1] two = {2}, int64[2] planes = {0,0}, int64[1] one = {1}, float low = {VALUE}> {
    length = Shape<start=2>(x)  over = Mod(length, two)
    pads = Concat<axis=0>(planes, over, planes, one)  padded = Pad(x, pads, low)
    y = AveragePool<kernel_shape=[3], strides=[2]>(padded)
}"""


def test_a_right_dynamic_export_is_no_change_of_a_static_source(tmp_path):
    source = exported(tmp_path, same_padded, (1, 1, 5))
    right = saved(tmp_path, COMPUTED_PAD.replace("VALUE", "-9"))
    assert changes(right, source, "length=6..8") == [[], [], []]
    wrong = saved(tmp_path, COMPUTED_PAD.replace("VALUE", "0"))
    assert all("a Pad of other values" in said for (said,) in changes(wrong, source, "length=6..8"))


def test_a_pad_that_may_be_frozen_is_not_passed_against_a_static_source(tmp_path):
    text = COMPUTED_PAD.replace("VALUE", "-9").replace("planes, over", "planes, one")
    path, static = saved(tmp_path, text), exported(tmp_path, same_padded, (1, 1, 5))
    (even,), odd = comparisons(path, static, "length=6..7")
    assert (even.difference, "may have been computed" in even.doubt, odd) == ("", True, [])
    dynamic = exported(tmp_path, same_padded, (1, 1, 5), dynamic=[2])
    (even,), odd = comparisons(path, dynamic, "length=6..7")
    assert ("a Pad of other widths" in even.difference, even.doubt, odd) == (True, "", [])


def test_a_size_that_a_dynamic_source_refuses_is_still_compared(tmp_path):
    def forward(x):
        return F.max_pool2d(x, 2, 2, 1, ceil_mode=True)

    path = param(tmp_path, "Pooling pool 1 1 in0 out0 1=2 2=2 3=1")
    even, (odd,) = changes(path, exported(tmp_path, forward, (1, 2, 8, 8), [2]), "height=8..9")
    assert (even, "another shape" in odd) == ([], True)


def test_a_change_is_shown_on_a_tiny_input(tmp_path):
    source = exported(tmp_path, lambda x: F.max_pool1d(x, 2, 2, 1), (1, 4, 200))
    text = """(float[1,4,200] x) => (float[] y) <int64[6] pads = {0,0,1,0,0,1}> {
        padded = Pad(x, pads)  y = MaxPool<kernel_shape=[2], strides=[2]>(padded)
    }"""
    [[found]] = comparisons(saved(tmp_path, text), source)
    assert found.shown == (
        "source  max 1D  kernel 2  stride 2  pads [1, 1]",
        "export  Pad [1, 1] with 0, then max 1D  kernel 2  stride 2",
        "on      [-1]",
        "source  [-1]",
        "export  [0]",
    )


@pytest.mark.slow
def test_a_converter_gets_the_pad_with_its_pool(tmp_path):
    def forward(x):
        return F.max_pool2d(F.pad(x, [1, 2, 0, 1], value=-float("inf")), 3, 2)

    path = exported(tmp_path, forward, (1, 2, 9, 9))
    ran = model(tmp_path, path, backends=["pnnx", "torch-onnx"])
    assert (ran.status, outcomes(ran, "pnnx"), outcomes(ran, "torch-onnx")) == (
        1,
        ["fail"],
        ["pass"],
    )
    assert "only with the Pad before it" in ran.report["nodes"][0]["details"]["pnnx"]
    assert ran.report["whole"][0]["outcomes"] == {"pnnx": "differs", "torch-onnx": "pass"}


AVERAGE = "AveragePool<kernel_shape=[2,2], strides=[2,2]>"
MAXIMUM = "MaxPool<kernel_shape=[2,2], strides=[2,2]>"
PADDED = "MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1]>"


def by_three(x):
    return F.avg_pool2d(x, 2, divisor_override=3)


@pytest.mark.parametrize(
    ("forward", "nodes", "said"),
    [
        (by_three, f"y = {AVERAGE}(x)", "divisor_override 3, which is lost"),
        (by_three, f"a = {AVERAGE}(x)  y = Mul(a, four_thirds)", ""),
        (lambda x: by_three(x) * (4 / 3), f"a = {AVERAGE}(x)  y = Mul(a, four_thirds)", "lost"),
        (lambda x: (F.avg_pool2d(x, 2), by_three(x)), f"y = {AVERAGE}(x)", "lost"),
        (lambda x: (F.avg_pool2d(x, 2), F.max_pool2d(x, 2)), f"y={MAXIMUM}(x) z={AVERAGE}(x)", ""),
        (lambda x: F.avg_pool2d(x, 2) * 3, f"y = {AVERAGE}(x)", "another factor"),
        (lambda x: F.max_pool2d(F.pad(x.relu(), [1] * 4), 2), f"y = {PADDED}(x)", ""),
        (
            lambda x: F.max_pool2d(F.avg_pool2d(x, 3, 1, 1), 3, 1, 1),
            "a = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)"
            "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(a)",
            "other values",
        ),
        (lambda x: F.avg_pool2d(x, 2, 2, 1), f"a = Pad(x, ones)  y = {AVERAGE}(a)", ""),
        (lambda x: F.max_pool2d(x, 2, 2, 1), f"a = Pad(x, ones)  y = {MAXIMUM}(a)", "other values"),
        (lambda x: F.max_pool2d(F.pad(x, [1] * 4), 2), f"y = {MAXIMUM}(x)", "another shape"),
        (lambda x: F.adaptive_avg_pool2d(x, 1), "y = ReduceMean<axes=[2,3]>(x)", ""),
        (lambda x: F.adaptive_avg_pool2d(x, 1), "y = ReduceMax<axes=[2,3]>(x)", "other values"),
        (lambda x: F.max_pool2d(F.adaptive_avg_pool2d(x, 8), 2), f"y = {MAXIMUM}(x)", ""),
        (lambda x: F.max_pool2d(x, 2), "y = Relu(x)", "the export has no pool for it"),
        (lambda x: (F.max_pool2d(x, 2), x.relu())[1], "y = Relu(x)", ""),
        (
            lambda x: F.max_pool2d(sum(F.max_pool2d(x, 3, 1, 1) for _ in range(3)), 3, 1, 1),
            "a = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)"
            "y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)",
            "",
        ),
        (lambda x: x.relu(), f"y = {MAXIMUM}(x)", "the source has no such pool"),
    ],
)
def test_an_export_is_compared_by_what_it_computes(tmp_path, forward, nodes, said):
    constants = "<float four_thirds = {1.3333334}, int64[8] ones = {0,0,1,1,0,0,1,1}>"
    path = saved(tmp_path, f"(float[1,2,8,8] x) => (float[] y) {constants} {{{nodes}}}")
    (found,) = changes(path, exported(tmp_path, forward, (1, 2, 8, 8)))
    assert found and all(said in text for text in found) if said else not found
