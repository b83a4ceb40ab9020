"""Max unpooling, against numpy's own indexing."""

import ml_dtypes
import numpy as np
import pytest

from poolcheck import InvalidPool, kernels

VALUES = np.ones((1, 2, 2), np.float32)


@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "transposed"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ml_dtypes.bfloat16, "i1", "u1", "i4", "i8"])
@pytest.mark.parametrize("shape", [(2, 3, 9), (2, 19, 40, 51), (1, 2, 5, 6, 7), (0, 2, 4)])
def test_each_maximum_goes_back_to_its_cell(lay_out, shape, dtype, layout):
    x = lay_out(np.random.default_rng(0).integers(1, 100, shape).astype(dtype), layout)
    values, indices = kernels.max_pool(x, 3, stride=2, pads=1, return_indices=True)
    want = np.zeros(shape, dtype)
    for plane in np.ndindex(shape[:2]):
        want[plane].flat[indices[plane]] = x[plane].flat[indices[plane]]
    got = kernels.max_unpool(values, indices, shape)
    assert (got.shape, got.dtype, got.tobytes()) == (shape, x.dtype, want.tobytes())


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
def test_indices_may_come_in_any_order_in_a_large_plane(lay_out, layout):
    draw = np.random.default_rng(0)
    indices = draw.permuted(np.tile(np.arange(30_000), (2, 5, 1)), axis=2)[..., :40]
    values, want = draw.random(indices.shape), np.zeros((2, 5, 30_000))
    np.put_along_axis(want, indices, values, axis=2)
    got = kernels.max_unpool(lay_out(values, layout), lay_out(indices, layout), want.shape)
    assert np.array_equal(got, want)


def test_bits_are_kept_and_the_last_of_equal_indices_wins():
    values = np.array([[[-0.0, np.nan, 1, 2]]], np.float32)
    got = kernels.max_unpool(values, np.array([[[0, 1, 3, 3]]]), (1, 1, 4))
    assert got.tobytes() == np.array([-0.0, np.nan, 0, 2], np.float32).tobytes()


@pytest.mark.parametrize("index", [4, -1, 2**62, -(2**63)])
def test_an_index_outside_the_plane_is_refused(index):
    with pytest.raises(InvalidPool, match="indices must lie in a plane, which has 4 cells"):
        kernels.max_unpool(VALUES, np.array([[[0, 1], [2, index]]]), (1, 2, 4))


@pytest.mark.parametrize("shape", [(4,), (1, 3, 4), (1, 2, 2, 2), (1, 2, 0)])
def test_an_output_shape_of_other_planes_is_refused(shape):
    with pytest.raises(InvalidPool, match="cannot hold values"):
        kernels.max_unpool(VALUES, np.zeros(VALUES.shape, np.int64), shape)
