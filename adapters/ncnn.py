"""ncnn's Pooling1D, Pooling and Pooling3D layers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

from poolcheck.adapters.base import THREADS, Adapter, Option, let_idle_threads_sleep
from poolcheck.adapters.program import Program, lines
from poolcheck.cases.case import Case
from poolcheck.errors import UsageError

_LAYERS = ("Pooling1D", "Pooling", "Pooling3D")
_STORAGE = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
# Parameter ids for the last axis, the one before it, and the one before that.
_KERNEL, _STRIDE, _OUTPUT = (1, 11, 21), (2, 12, 22), (8, 18, 28)
_BEGIN, _END = (3, 13, 23), (14, 15, 16)


def net_source(
    storage: str = "fp32",
    packing: bool = True,
    fp16_arithmetic: bool = False,
    threads: int = 1,
    loads: bool = True,
) -> str:
    """Makes `net`, and if it `loads`, fills it from the text `param`."""
    return lines(
        "net = ncnn.Net()",
        f"net.opt.num_threads, net.opt.use_packing_layout = {threads}, {packing}",
        f"net.opt.use_fp16_packed = net.opt.use_fp16_storage = {storage == 'fp16'}",
        f"net.opt.use_fp16_arithmetic = {fp16_arithmetic}",
        f"net.opt.use_bf16_storage = {storage == 'bf16'}",
        loads and "if net.load_param_mem(param) or net.load_model(ncnn.DataReaderFromEmpty()):",
        loads and "    raise RuntimeError('ncnn refuses to load the layer')",
    )


# Whatever it stores inside, ncnn is given float32 and returns it.
_CALL = """\
found = []
for sample in x.astype(np.float32):
    with net.create_extractor() as extractor:
        extractor.input('x', ncnn.Mat(sample).clone())
        status, mat = extractor.extract('y')
    if status or mat.empty():
        raise RuntimeError(f"ncnn's extract returns status {status} and no output")
    found.append(np.array(mat))"""
# The other layers take float32 whatever the net's options say.
_NARROW_LACKS = {
    "ncnn has 16-bit kernels only for 2D pools that are not adaptive": [
        "1D or 3D or adaptive_max or adaptive_avg"
    ]
}


def _param(case: Case) -> str:
    values = {0: int(not case.is_max)}

    def per_axis(sizes: tuple[int, ...], *ids: int) -> None:
        inherit = "scalars" in case.spelling and len(set(sizes)) == 1
        values.update(zip(ids[:1] if inherit else ids, reversed(sizes), strict=False))

    if case.is_sliding:
        per_axis(case.kernel, *_KERNEL)
        per_axis(case.stride, *_STRIDE)
        per_axis(case.pads, *_END[: case.rank] + _BEGIN[: case.rank])
        if "scalars" in case.spelling and len(set(case.pads)) == 1:
            values[_BEGIN[0]] = values.pop(_END[0])  # The id that all the others inherit from.
        modes = {"NOTSET": int(not case.ceil_mode), "VALID": 1, "SAME_UPPER": 2, "SAME_LOWER": 3}
        values |= {5: modes[case.auto_pad], 6: int(case.count_include_pad)}
    elif case.output_size:
        values[7] = 1
        per_axis(case.output_size, *_OUTPUT)
    else:
        values[4] = 1
    settings = " ".join(f"{key}={value}" for key, value in sorted(values.items()))
    return f"7767517\n2 2\nInput x 0 1 x\n{_LAYERS[case.rank - 1]} pool 1 1 x y {settings}\n"


class Ncnn(Adapter):
    modules = ("ncnn",)
    extras = "ncnn"
    options: ClassVar[Mapping[str, Option]] = {
        "packing": Option("on", ("on", "off")),
        "storage": Option("fp32", tuple(_STORAGE)),
        "fp16_arithmetic": Option("on", ("on", "off")),
        "threads": THREADS,
    }
    option_sets = ("threads=1", "packing=off", "storage=bf16", "storage=fp16")
    dialect = "ncnn"
    setup = "import ncnn"
    spellings = ("scalars",)
    lacks: Mapping[str, list[str]] = {
        "ncnn has no batch axis, so each sample is a call of its own": ["batch past 255"],
        "ncnn has no indices": ["indices"],
        "ncnn has no dilation": ["dilation"],
        "ncnn has no divisor_override": ["divisor_override"],
        "ncnn takes either pads or auto_pad": ["pads together with auto_pad"],
        "ncnn has no empty tensors": ["empty batch or empty axis"],
        "ncnn has no Lp pool or unpooling": ["lp or global_lp or max_unpool"],
    }

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.storage = storage = self.chosen["storage"]
        arithmetic = self.chosen["fp16_arithmetic"] == "on"
        if storage != "fp16" and not arithmetic:
            raise UsageError("fp16_arithmetic= needs storage=fp16")
        self.supports = {"dtype": [_STORAGE[storage]]}
        if storage != "fp32":
            self.lacks = {**self.lacks, **_NARROW_LACKS}
        packing = self.chosen["packing"] == "on"
        self.net = partial(net_source, storage, packing, arithmetic and storage == "fp16")

    def load(self, say: Callable[[str], None]) -> str:
        let_idle_threads_sleep()
        version = super().load(say)
        layer = self.names["ncnn"].create_layer("Pooling")
        if self.storage != "fp32" and not getattr(layer, f"support_{self.storage}_storage"):
            raise UsageError(
                f"storage={self.storage} would have no effect: this ncnn has no such pooling "
                "kernel for this CPU, and would run the float32 ones"
            )
        return version

    def program(self, case: Case) -> Program:
        whole_plane = case.definition.windows == "global"
        return Program(
            describe="param = $param",
            build=self.net(self.threads_for(case)),
            call=_CALL,
            read=lines(
                "y = np.stack(found).astype(x.dtype)",
                whole_plane and "y = y.reshape(y.shape + (1,) * (x.ndim - y.ndim))",
            ),
            values={"param": _param(case)},
        )
