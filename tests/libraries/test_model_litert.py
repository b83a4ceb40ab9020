"""`poolcheck model` on .tflite files."""

import pytest
from driving import backend_file
from onnx_models import changes, model, outcomes, pools, saved, shapes

from poolcheck.errors import UsageError

pytestmark = pytest.mark.litert
SOURCE = """(float[1,3,height,9] x) => (float[] y) {
    y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)
}"""


@pytest.fixture
def chain():
    from tflite_files import Chain

    return Chain


def test_a_file_is_read_at_its_own_size_and_at_others(tmp_path, chain):
    path = chain(1, 8, 6, 3).pad(1, -5).pool("MAX", 3, 2).mean().save(tmp_path / "net.tflite")
    assert shapes(path) == [[1, 10, 8, 3], [1, 4, 3, 3]]
    first, mean = pools(path, "height=20")
    assert (first.case.input_shape, first.padding) == ((1, 3, 22, 8), ((1,) * 4, "constant", -5))
    assert (mean.case.op, mean.case.input_shape) == ("global_avg", (1, 3, 10, 3))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UsageError, match="damaged"):
        pools(path)


def test_a_quantised_file_runs(tmp_path, chain):
    path = chain(1, 8, 8, 4, scale=0.01).pool("MAX", 2, 2).save(tmp_path / "net.tflite")
    assert pools(path)[0].case.quantization.scale == pytest.approx(0.01)
    ran = model(tmp_path, path, backends=["litert", "onnxruntime"])
    assert (ran.status, outcomes(ran, "litert", "whole")) == (0, ["pass"])


def test_same_in_place_of_a_pad_is_right_only_at_odd_sizes(tmp_path, chain):
    path = chain(1, 9, 9, 3).pool("MAX", 3, 2, "SAME").save(tmp_path / "net.tflite")
    options = "--against", saved(tmp_path, SOURCE), "--dim", "height=8..9"
    ran = model(tmp_path, path, *options, backends=["litert"])
    for key in "nodes", "whole":
        assert (ran.status, [bool(node["changed"]) for node in ran.report[key]]) == (
            1,
            [True, False],
        )


@pytest.mark.parametrize(("value", "is_changed"), [(0, True), (-3.4e38, False)])
def test_what_a_pad_fills_with_counts(tmp_path, chain, value, is_changed):
    path = chain(1, 9, 9, 3).pad(1, value).pool("MAX", 3, 2).save(tmp_path / "net.tflite")
    assert bool(changes(path, saved(tmp_path, SOURCE))[0]) == is_changed


def test_a_kernel_that_ignores_a_fused_activation_fails(tmp_path, chain):
    path = chain(1, 2, 2, 1).pool("AVERAGE", 2, 2, activation="RELU6").save(tmp_path / "net.tflite")
    source = """def pool(case, x):
    return plain.forward(case.replace(clamp=None), x)
pool.supports = {"clamp": [False, True]}"""
    mine = backend_file(tmp_path, source)
    ran = model(tmp_path, path, backends=[mine, "litert", "onnxruntime"])
    assert pools(path)[0].case.clamp == (0, 6)
    assert list(ran.report["nodes"][0]["outcomes"].values()) == ["fail", "pass", "pass"]


def test_the_dynamic_sides_of_a_second_signature_are_not_taken_for_1(tmp_path, chain):
    second = chain(1, 1, 1, 3).pool("MAX", 2, 2, "SAME")
    second.tensors[0].shapeSignature = [1, -1, -1, 3]
    path = chain(1, 8, 8, 3).pool("MAX", 2, 2).save(tmp_path / "net.tflite", second.graph())
    first, other = shapes(path)
    assert first == [1, 8, 8, 3] and "its sides are dynamic" in other
    assert model(tmp_path, path, backends=["litert"]).status == 2
