"""Max unpooling with one fault each. Each comment names the kernel that it is modelled on."""

import math

import numpy as np
from plain_pool import Unpool, registrar

plain = Unpool()
WRONG: dict[str, str] = {}
wrong = registrar(WRONG, Unpool)


@wrong("unpool", "scatter")
def unpool_adds(self, received, where, shares):
    """A max pool's backward pass, used as its inverse."""
    np.add.at(received, where, shares)


@wrong("unpool", "addresses")
def unpool_forgets_batch(self, case, indices, plane):
    """TensorFlow's indices, which count within one image, scattered over the whole batch."""
    channels = np.arange(len(indices)) % max(case.input_shape[1], 1)
    return indices + channels[:, None] * plane


@wrong("unpool", "unpooled_shape")
def unpool_infers_its_size(self, case, values):
    """ONNX's MaxUnpool without output_shape, which cannot know of an unread tail."""
    sides = zip(self.axes(case), values.shape[2:], strict=True)
    lengths = [max((size - 1) * a.stride + a.span - a.begin - a.end, 1) for a, size in sides]
    return (*values.shape[:2], *lengths)


@wrong("unpool", "cleared")
def unpool_clears_first_image_only(self, case, size, dtype):
    """A memset whose size lacks the batch. What is left over stands for an earlier layer's data."""
    output = np.ones(size, dtype)
    output[: math.prod(case.input_shape[1:])] = 0
    return output


@wrong("unpool", "is_written")
def unpool_gradient_to_all(self, where):
    """torch's gather, which also serves the values that were overwritten."""
    return np.ones(where.size, bool)
