"""The workloads of kernel_speed.py."""

from typing import NamedTuple


class Workload(NamedTuple):
    """`size` is the kernel, or the output size of an adaptive pool; all axes share each number."""

    shape: tuple[int, ...]
    op: str
    size: int = 1
    stride: int = 1
    pad: int = 0
    dilation: int = 1
    ceil_mode: bool = False
    p: int = 0

    @property
    def rank(self):
        return len(self.shape) - 2

    @property
    def is_max(self):
        return self.op.endswith("max")

    @property
    def is_sliding(self):
        return self.op in ("max", "avg", "lp")

    def __str__(self):
        words = ["x".join(map(str, self.shape)), self.op.replace("_", " ")]
        if self.is_sliding:
            words.append(f"{self.size}/{self.stride}/{self.pad}")
        elif self.op.startswith("adaptive"):
            words.append(f"to {self.size}")
        if self.dilation > 1:
            words.append(f"dilation {self.dilation}")
        if self.p:
            words.append(f"p {self.p}")
        return " ".join(words + ["ceil"] * self.ceil_mode)


CORE = [
    Workload((8, 64, 112, 112), "max", 3, 2, 1),
    Workload((4, 64, 224, 224), "max", 2, 2),
    Workload((8, 256, 20, 20), "max", 5, 1, 2),
    Workload((8, 192, 35, 35), "avg", 3, 1, 1),
    Workload((8, 128, 56, 56), "avg", 2, 2),
    Workload((8, 128, 4096), "max", 4, 4),
    Workload((1, 12, 96, 128, 128), "max", 3, 3),
]
MORE = [
    Workload((2, 16, 16384), "max", 255, 1, 127),
    Workload((4, 32, 16384), "avg", 400, 160),
    Workload((2, 32, 32, 56, 56), "avg", 2, 2),
    Workload((1, 32, 16, 28, 28), "avg", 3, 1, 1),
    Workload((8, 256, 40, 40), "adaptive_avg", 7),
    Workload((8, 256, 30, 30), "adaptive_max", 7),
    Workload((8, 2048, 7, 7), "global_avg"),
    Workload((8, 64, 56, 56), "global_max"),
    Workload((8, 832, 7, 7), "max", 3, 1, 1),
    Workload((8, 96, 55, 55), "max", 3, 2, ceil_mode=True),
    Workload((4, 64, 65, 65), "max", 3, 1, dilation=2),
    Workload((8, 768, 17, 17), "avg", 5, 3),
    Workload((1, 3, 512, 512), "max", 21, 1, 10),
]
# Too few channels to fill a vector with bytes.
FEW_CHANNELS = [
    Workload((8, 32, 112, 112), "max", 3, 2, 1),
    Workload((8, 32, 56, 56), "global_max"),
]
LP = [
    Workload((8, 64, 112, 112), "lp", 3, 2, p=2),
    Workload((8, 128, 56, 56), "lp", 2, 2, p=2),
    Workload((8, 128, 56, 56), "lp", 2, 2, p=1),
    Workload((8, 128, 56, 56), "lp", 2, 2, p=3),
    Workload((8, 192, 35, 35), "lp", 3, 1, p=4),
    Workload((8, 128, 4096), "lp", 4, 4, p=2),
    Workload((2, 32, 32, 56, 56), "lp", 2, 2, p=2),
    Workload((8, 2048, 7, 7), "global_lp", p=3),
]
