"""`--input`, and which input or output of a port stands for which of the source's."""

import numpy as np
import pytest
from onnx_models import saved

from poolcheck.errors import UsageError
from poolcheck.models.matching import Ends, matched
from poolcheck.models.readers.pools import Port, Span
from poolcheck.models.readers.sizes import parse_dims
from poolcheck.models.reading import Request, read_model
from poolcheck.models.samples import for_port

NETWORK = "(float[n,2,length] x, int32 k) => (float[] y) {y = GlobalMaxPool(x)}"


def read(folder, *samples, source=None, dims=(), text=NETWORK):
    paths = [folder / f"{number}.npz" for number in range(len(samples))]
    for path, arrays in zip(paths, samples, strict=True):
        np.savez(path, **arrays)
    return read_model(Request(saved(folder, text), source, parse_dims(dims), inputs=paths))


def test_the_shapes_of_the_inputs_set_the_sizes(tmp_path):
    found = read(tmp_path, *({"x": np.ones((1, 2, n)), "k": 3.0} for n in (5, 9, 5)))
    assert [(size.sizes["length"], len(size.given)) for size in found.sizes] == [(5, 2), (9, 1)]
    assert found.sizes[0].given[0]["k"].dtype == np.int32


def test_an_input_may_have_the_name_and_the_layout_of_the_source(tmp_path):
    text = "(float[1,3,4,5] image) => (float[] y) {y = GlobalMaxPool(image)}"
    source = saved(tmp_path, text, name="source.onnx")
    port = """(float[1,4,5,3] x) => (float[] y) {
        t = Transpose<perm=[0,3,1,2]>(x)  y = GlobalMaxPool(t)
    }"""
    image = np.arange(60.0).reshape(1, 3, 4, 5)
    (size,) = read(tmp_path, {"image": image}, source=source, text=port).sizes
    assert np.array_equal(size.given[0]["x"], np.moveaxis(image, 1, -1))


@pytest.mark.parametrize(
    ("arrays", "dims", "message"),
    [
        ({"z": np.ones((1, 2, 4))}, [], "unknown input 'z'"),
        ({"x": np.ones((1, 3, 4))}, [], "fixes axis 1 of 'x' at 2"),
        ({"x": np.ones((2, 4))}, [], "has 3 axes, not 2"),
        ({"x": np.ones((1, 2, 4))}, ["length=4..6"], "leave out --dim"),
        ({"k": 0.5}, [], "do not fit its type, int32"),
        ({"x": np.array([{}])}, [], "not a file of arrays"),
        ({}, [], "must hold arrays"),
    ],
)
def test_a_bad_input_is_refused(tmp_path, arrays, dims, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, arrays, dims=dims)


def test_stored_values_are_read_as_the_reals_that_they_stand_for():
    port = Port(span=Span.of(0.5, -100, "int8"), stored="int8")
    assert for_port("x", np.int8([-100, -98]), port).tolist() == [0, 1]
    assert for_port("x", np.float32([7]), port).tolist() == [7]


def paired(ours, theirs, keeps_order=False, fits=lambda *_: True):
    ends = (
        Ends(dict.fromkeys(names.split(), Port()), order)
        for names, order in ((ours, keeps_order), (theirs, True))
    )
    pairs = matched("inputs", *ends, fits)
    return " ".join(pairs.get(name, "-") for name in theirs.split())


def test_names_come_first_then_shapes_then_order():
    assert (
        paired("serving_default_b:0 serving_default_a:0", "A B")
        == "serving_default_a:0 serving_default_b:0"
    )
    assert paired("p q", "a b", True, lambda *pair: pair in [("q", "a"), ("p", "b")]) == "q p"
    assert paired("p q", "a b", True) == "p q"
    assert paired("out1 out0", "a b") == "out0 out1"
    assert paired("output_0 output_1", "output_1 output_2") == "output_0 output_1"
    assert paired("a", "a b") == "a -"


def test_what_cannot_be_told_apart_is_named():
    with pytest.raises(UsageError, match="inputs 'p', 'q' cannot be paired with 'a', 'b'"):
        paired("p q", "a b")
