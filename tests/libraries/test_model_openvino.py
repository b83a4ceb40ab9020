"""`poolcheck model` with OpenVINO as the target, and on its IR."""

from importlib import import_module

import pytest
from onnx_models import changes, model, outcomes, pools, saved

from poolcheck.models.engines.openvino import library

pytestmark = pytest.mark.openvino
CEIL = "MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>"


def as_ir(path):
    library().save_model(library().Core().read_model(path), path.with_suffix(".xml"), False)
    return path.with_suffix(".xml")


def test_openvino_reads_the_onnx_file_itself(tmp_path):
    path = saved(tmp_path, f"(float[1,3,13,13] x) => (float[] y) {{y = {CEIL}(x)}}", 20)
    ran = model(tmp_path, path, backends=["openvino"])
    assert (ran.status, outcomes(ran, "openvino")) == (1, ["differs"])
    assert "[1, 3, 8, 8] for 'y', not [1, 3, 7, 7]" in ran.report["whole"][0]["details"]["openvino"]
    gate = "--baseline", "known.toml"
    assert model(tmp_path, path, *gate, "--update-baseline", backends=["openvino"]).status == 0
    assert model(tmp_path, path, *gate, backends=["openvino"]).status == 0


def test_a_dynamic_axis_is_not_held_against_it(tmp_path):
    text = """(float[1,2,height,8] x) => (float[] y) <int64[8] pads = {0,0,1,1,0,0,1,1}> {
        a = Pad(x, pads)  y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(a)
    }"""
    ran = model(tmp_path, saved(tmp_path, text), "--dim", "height=8..11", backends=["openvino"])
    assert (ran.status, outcomes(ran, "openvino")) == (0, ["pass"] * 4)


def test_an_ir_means_what_openvino_computes(tmp_path):
    source = saved(tmp_path, f"(float[1,3,height,12] x) => (float[] y) {{y = {CEIL}(x)}}", 20)
    path = as_ir(source)
    even, (odd,) = changes(path, source, "height=12..13")
    assert (even, "another shape" in odd) == ([], True)
    assert model(tmp_path, path, "--dim", "height=12..13", backends=["openvino"]).status == 0


def test_the_pools_of_an_ir_come_with_their_neighbours(tmp_path):
    text = """(float[1,2,length] x) => (float[] y)
    <int64[1] four = {4}, int64[5] zeros = {0,0,0,0,0}, float low = {-2}, float twice = {2}> {
        length = Shape<start=2>(x)  over = Mod(length, four)  pads = Concat<axis=0>(zeros, over)
        a = Pad(x, pads, low)  b = AveragePool<kernel_shape=[2]>(a)  c = Mul(b, twice)
        y = GlobalMaxPool(c)
    }"""
    first, last = pools(as_ir(saved(tmp_path, text)), "length=7")
    assert (first.padding, first.factor) == (((0, 3), "constant", -2), 2)
    assert (last.case.op, last.input_shape) == ("global_max", (1, 2, 9))


def test_a_name_of_the_source_is_not_taken_for_the_batch(tmp_path):
    source = saved(tmp_path, f"(float[1,2,4,n] x) => (float[] y) {{y = {CEIL}(x)}}", 19)
    for against in ["--against", source], []:
        ran = model(tmp_path, as_ir(source), *against, "--dim", "n=15..16", backends=["openvino"])
        assert (ran.status, "n is axis 3 of 'x'" in ran.out) == (bool(against), True)


@pytest.mark.parametrize("is_stated", [True, False])
def test_height_follows_the_layout_of_an_ir(tmp_path, is_stated):
    ov, ops = library(), import_module("openvino.opset14")
    x = ops.parameter([1, 17, 17, 8], ov.Type.f32, name="image")
    if is_stated:
        x.set_layout(ov.Layout("NHWC"))
    # A Reshape hides what a Transpose would show.
    first = ops.reshape(x, [1, 1, -1, 136], False) if is_stated else ops.transpose(x, [0, 3, 1, 2])
    pool = ops.max_pool(first, [2, 1], [1, 1], [0, 0], [0, 0], [3, 1])
    ov.save_model(ov.Model([pool.output(0)], [x]), path := tmp_path / "net.xml")
    assert pools(path, "height=20")[0].input_shape[2] == 20
