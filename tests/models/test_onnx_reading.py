"""What `poolcheck model` finds in a file, and what it says of a damaged one."""

import random

import numpy as np
import onnx
import pytest
from onnx_models import on_onnxruntime, parsed, pools, read_model, saved, shapes

from poolcheck.errors import UsageError

HALVE = "MaxPool<kernel_shape=[2], strides=[2]>"
SQUARE = "MaxPool<kernel_shape=[2,2], strides=[2,2]>"
SIMPLE = f"(float[n,1,height] x) => (float[] y) {{y = {HALVE}(x)}}"
RESHAPED = f"""(float[24] x) => (float[] y) <int64[3] shape = {{1,2,12}}> {{
    planes = Reshape(x, shape)  y = {HALVE}(planes)
}}"""
LOOP = f"""(float[1,1,16] x, int64 n) => (float[] y) <int64 three = {{3}}, bool yes = {{1}}> {{
    last = Loop<body = body (int64 i, bool go, float[1,1,?] v) => (bool on, float[] w) {{
        on = Identity(go)  w = {HALVE}(v)
    }}>(TRIPS, yes, x)
    y = GlobalMaxPool(last)
}}"""


def test_a_computed_pad_is_followed(tmp_path):
    text = f"""(float[1,1,length] x) => (float[] y)
    <int64[1] four = {{4}}, int64[5] zeros = {{0,0,0,0,0}}> {{
        length = Shape<start=2>(x)  over = Mod(length, four)  more = Sub(four, over)
        pads = Concat<axis=0>(zeros, more)  padded = Pad(x, pads)  y = {HALVE}(padded)
    }}"""
    assert shapes(saved(tmp_path, text), "length=9") == [[1, 1, 12]]


def test_the_pool_after_a_ceil_pool_gets_the_real_length(tmp_path):
    text = """(float[1,1,5] x) => (float[] a, float[] b) <float[1,1,4] a> {
        a = MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>(x)
        b = GlobalMaxPool(a)
    }"""
    path = saved(tmp_path, text)
    real = on_onnxruntime(path, np.zeros((1, 1, 5), "f4"))[0].shape
    assert shapes(path)[1] == list(real) == [1, 1, 3]


def test_a_loop_is_followed_turn_by_turn(tmp_path):
    found = shapes(saved(tmp_path, LOOP.replace("TRIPS", "three")))
    assert found == [[1, 1, 16], [1, 1, 8], [1, 1, 4], [1, 1, 2]]


def test_what_a_loop_of_unknown_length_leaves_is_not_guessed(tmp_path):
    found = shapes(saved(tmp_path, LOOP.replace("TRIPS", "n")))
    assert found[:2] == [[1, 1, 16], [1, 1, 8]] and "is not known" in found[-1]


def test_both_branches_are_followed(tmp_path):
    text = f"""(float[1,1,8] x, bool c) => (float[] y) {{
        z = If<then_branch = a () => (float[] t) {{t = {HALVE}(x)}},
               else_branch = b () => (float[] t) {{t = MaxPool<kernel_shape=[2]>(x)}}>(c)
        y = GlobalMaxPool(z)
    }}"""
    found = pools(saved(tmp_path, text))
    assert [pool.input_shape[2] for pool in found] == [8, 8, 4, 7]
    assert len({pool.name for pool in found}) == 3


def test_a_scan_gives_its_body_slices(tmp_path):
    text = f"""(float[5,1,2,8] x) => (float[] y) {{
        all = Scan<num_scan_inputs=1, body = b (float[] v) => (float[] w) {{w = {HALVE}(v)}}>(x)
        y = GlobalMaxPool(all)
    }}"""
    assert shapes(saved(tmp_path, text)) == [[1, 2, 8], [5, 1, 2, 4]]


def test_each_call_of_a_function_has_its_own_attributes(tmp_path):
    function = """<domain: "local", opset_import: ["" : 17]> Shrink<k: ints = [2]>(v) => (w) {
        w = MaxPool<kernel_shape: ints = @k>(v)
    }"""
    text = "(float[1,1,9] x) => (float[] y) {a = local.Shrink<k=[4]>(x)  y = local.Shrink(a)}"
    found = pools(saved(tmp_path, text, functions=function))
    assert [(p.input_shape[2], p.case.kernel) for p in found] == [(9, (4,)), (6, (2,))]


def test_shapes_pass_through_sequences_and_the_ops_of_onnxruntime(tmp_path):
    text = """(float[1,5,8] x) => (float[] y) <int64 two = {2}> {
        parts = SplitToSequence<axis=1>(x, two)  part = SequenceAt(parts, two)
        smooth = com.microsoft.Gelu(part)  y = GlobalMaxPool(smooth)
    }"""
    assert shapes(saved(tmp_path, text)) == [[1, 1, 8]]


def test_a_size_that_the_data_decides_skips_only_its_node(tmp_path):
    text = """(float[4,2,8] x, bool[4] keep) => (float[] y) {
        some = Compress<axis=2>(x, keep)  a = GlobalMaxPool(some)
        boxes = Compress<axis=0>(x, keep)  y = GlobalMaxPool(boxes)
    }"""
    found = shapes(saved(tmp_path, text))
    assert "depends on the data" in found[0] and found[1] == [1, 2, 8]


def test_a_declared_shape_stands_in_after_an_unknown_op(tmp_path):
    text = """(float[1,2,length] x) => (float[] y) <float[1,4,length] b> {
        a = local.Mine(x)  b = Relu(a)  y = GlobalMaxPool(b)
    }"""
    assert shapes(saved(tmp_path, text), "length=6") == [[1, 4, 6]]


def test_a_layer_norm_is_no_pool(tmp_path):
    text = "(float[1,4,8] x) => (float[] y) {m = ReduceMean<axes=[-1]>(x)  y = Sub(x, m)}"
    assert shapes(saved(tmp_path, text)) == []


def test_a_shape_in_external_data_is_read_but_only_from_the_folder(tmp_path):
    model, path = parsed(RESHAPED), tmp_path / "inner" / "net.onnx"
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.int64([1, 2, 12]), "shape"))
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=0)
    assert shapes(path) == [[1, 2, 12]]
    (path.parent / "data").rename(tmp_path / "data")
    model.graph.initializer[0].external_data[0].value = "../data"
    path.write_bytes(model.SerializeToString())
    assert "the constant 'shape' cannot be read" in shapes(path)[0]


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ("kernel_shape=[2], dilations=[2]", "no attribute 'dilations' at opset 17"),
        ('kernel_shape=[2], auto_pad="same"', "auto_pad cannot be"),
        ("kernel_shape=[2,2]", "kernel: expected"),
        ("kernel_shape=2.5", "kernel_shape cannot be"),
    ],
)
def test_a_malformed_node_does_not_stop_the_others(tmp_path, attributes, reason):
    text = f"(float[1,1,8] x) => (float[] y) {{a = AveragePool<{attributes}>(x)  y = {HALVE}(x)}}"
    bad, good = shapes(saved(tmp_path, text))
    assert reason in bad and good == [1, 1, 8]


@pytest.mark.parametrize(
    ("dim", "message"),
    [
        ("hieght=16", "Did you mean 'height'"),
        ("height=9..3", "LOW..HIGH"),
        ("height=0", "from 1"),
        ("height=4..8:0", "from 1"),
        ("height=1..2000000000", "past the limit"),
    ],
)
def test_a_bad_dimension_is_refused(tmp_path, dim, message):
    with pytest.raises(UsageError, match=message):
        read_model(saved(tmp_path, SIMPLE), dim)


def test_a_sweep_may_go_in_steps(tmp_path):
    found = read_model(saved(tmp_path, SIMPLE), "height=4..13:4")
    assert [size.sizes["height"] for size in found.sizes] == [4, 8, 12]


@pytest.mark.parametrize("name", ["?", "side"])
def test_two_axes_of_one_name_can_be_given_two_sizes(tmp_path, name):
    network = parsed("(float[1,3,a,b] x) => (float[] y) {y = GlobalMaxPool(x)}")
    batch, _, height, width = network.graph.input[0].type.tensor_type.shape.dim
    batch.dim_value, height.dim_param, width.dim_param = -1, name, name
    onnx.save(network, path := tmp_path / "net.onnx")
    (size,) = read_model(path, shapes=["x=1,3,48,192"]).sizes
    assert size.model.pools[0].input_shape == (1, 3, 48, 192)
    if name == "?":
        assert shapes(path, "height=48", "x:3=192") == [[1, 3, 48, 192]]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("x=1,2,8", "fixes axis 1 of 'x' at 1"),
        ("x=1,8", "has 3 axes, not 2"),
        ("y=1,1,8", "unknown input 'y'"),
        ("x=1,,8", "expected INPUT="),
    ],
)
def test_a_bad_shape_is_refused(tmp_path, shape, message):
    with pytest.raises(UsageError, match=message):
        read_model(saved(tmp_path, SIMPLE), shapes=[shape])


def test_pads_beside_auto_pad_are_ignored_as_runtimes_do(tmp_path):
    text = """(float[1,1,8] x) => (float[] a, float[] y) {
        a = MaxPool<kernel_shape=[3], auto_pad="SAME_UPPER", pads=[1,1]>(x)  y = GlobalMaxPool(a)
    }"""
    path = saved(tmp_path, text)
    real = on_onnxruntime(path, np.zeros((1, 1, 8), "f4"))[0].shape
    assert shapes(path) == [[1, 1, 8], list(real)]


def test_a_long_chain_of_pools_is_read(tmp_path):
    nodes = " ".join(f"t{n + 1} = MaxPool<kernel_shape=[3], pads=[1,1]>(t{n})" for n in range(1000))
    path = saved(tmp_path, f"(float[1,1,8] t0) => (float[] t1000) {{{nodes}}}")
    assert shapes(path) == [[1, 1, 8]] * 1000


def test_the_pools_of_a_model_that_onnxruntime_has_optimised_are_read(tmp_path):
    text = f"(float[1,16,8,8] x) => (float[] y) {{a = {SQUARE}(x)  y = GlobalAveragePool(a)}}"
    on_onnxruntime(saved(tmp_path, text), np.zeros((1, 16, 8, 8), "f4"), tmp_path / "fast.onnx")
    assert shapes(tmp_path / "fast.onnx") == [[1, 16, 8, 8], [1, 16, 4, 4]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.onnx",
            b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
            "Git LFS pointer",
        ),
        ("a.tflite", b"<!DOCTYPE html>", "a web page"),
        ("a.onnx", b"\x1c\0\0\0TFL3", "a .tflite model under another name"),
        ("a.safetensors", b"", "weights"),
        ("a.mlmodel", b"", "Core ML"),
        ("a.pb", b"\n\x2b", "a TensorFlow graph"),
        ("a.json", b"{}", "not a Paddle inference model"),
    ],
)
def test_another_format_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=message):
        read_model(tmp_path / name)


@pytest.mark.parametrize("name", ["a.onnx", "a.pt2", "a.param"])
@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_another_kind_of_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{name}: not a"):
        read_model(tmp_path / name)


def test_a_function_that_calls_itself_is_refused(tmp_path):
    function = '<domain: "local", opset_import: ["local" : 1]> Again(v) => (w) {w = local.Again(v)}'
    path = saved(tmp_path, "(float[1] x) => (float[] y) {y = local.Again(x)}", functions=function)
    with pytest.raises(UsageError, match="Cyclic"):
        read_model(path)


@pytest.mark.parametrize("count", [25, pytest.param(600, marks=pytest.mark.slow)])
def test_a_damaged_file_is_read_or_refused(tmp_path, count):
    chance, path, refused = random.Random(0), tmp_path / "net.onnx", 0
    for _ in range(count):
        text = chance.choice([RESHAPED, LOOP.replace("TRIPS", "three")])
        data = bytearray(parsed(text).SerializeToString())
        data[chance.randrange(len(data))] = chance.randrange(256)
        path.write_bytes(data)
        try:
            assert all(pool.case or pool.reason for pool in pools(path))
        except UsageError:
            refused += 1
    assert 0 < refused < count
