"""A Triton max pool under test, in place of ATen's `max_pool2d`.

    poolcheck run -b torch@setup=examples/triton_pool.py,device=cuda

Without a GPU, Triton's interpreter runs the same kernel:

    TRITON_INTERPRET=1 poolcheck run -b torch@setup=examples/triton_pool.py --profile quick
"""

import torch
import triton
import triton.language as tl

supports = {
    "op": ["max"],
    "rank": [2],
    "kernel": range(8),  # Its loops are unrolled.
    "dtype": ["float32", "float16"],
    "ceil_mode": [False],
    "return_indices": [False],
    "gradient": [False],
    "spelling": ["scalars", "defaults_omitted", "positional", "short_lists"],
}
milliseconds = 1 if torch.cuda.is_available() else 20
BLOCK = 1024


@triton.jit
def max_kernel(
    x, y, cells, height, width, rows, columns,
    stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w,
    KERNEL_H: tl.constexpr, KERNEL_W: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    plane, row, column = at // (rows * columns), at // columns % rows, at % columns
    best = tl.full([BLOCK], float("-inf"), tl.float32)
    for i in range(KERNEL_H):
        r = row * stride_h - pad_h + i * dilation_h
        for j in range(KERNEL_W):
            c = column * stride_w - pad_w + j * dilation_w
            inside = (at < cells) & (r >= 0) & (r < height) & (c >= 0) & (c < width)
            tap = tl.load(x + (plane * height + r) * width + c, mask=inside, other=float("-inf"))
            best = tl.maximum(best, tap.to(tl.float32), propagate_nan=tl.PropagateNan.ALL)
    tl.store(y + at, best, mask=at < cells)


def max_pool2d(input, kernel_size, stride=(), padding=(0,), dilation=(1,), ceil_mode=False):
    """With ATen's signature, in which a list of one stands for both axes."""
    if ceil_mode:
        raise NotImplementedError("it has no ceil mode")
    kernel, stride, padding, dilation = (
        (sizes[0], sizes[-1]) for sizes in (kernel_size, stride or kernel_size, padding, dilation)
    )
    if min(kernel + stride + dilation) < 1:
        raise ValueError("the kernel, stride and dilation must be above 0")
    if not all(0 <= p <= k // 2 for p, k in zip(padding, kernel, strict=True)):
        raise ValueError("a pad must lie between 0 and half the kernel")
    sides = input.shape[-2:]
    axes = zip(sides, kernel, stride, padding, dilation, strict=True)
    sizes = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]
    if min(sizes) < 1:
        raise ValueError("no window fits")
    x = input.contiguous()
    y = torch.empty(*x.shape[:-2], *sizes, dtype=x.dtype, device=x.device)
    grid = (triton.cdiv(y.numel(), BLOCK),)
    max_kernel[grid](x, y, y.numel(), *sides, *sizes, *stride, *padding, *dilation, *kernel, BLOCK)
    return y


library = torch.library.Library("aten", "IMPL")
library.impl("max_pool2d", max_pool2d, "CUDA" if torch.cuda.is_available() else "CPU")
