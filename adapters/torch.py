"""PyTorch: functions or modules, eager or compiled, or another library with its signatures."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from poolcheck.adapters import declared
from poolcheck.adapters.base import THREADS, Adapter, Option, let_idle_threads_sleep
from poolcheck.adapters.batching import Branch
from poolcheck.adapters.program import Program, lines
from poolcheck.adapters.torch_call import (
    API,
    LACKS,
    SETUP,
    SIGNATURES,
    SPELLINGS,
    TORCH_OPS,
    argument_names,
    torch_call,
)
from poolcheck.adapters.torch_compile import (
    compiled_pool,
    compiled_together,
    plain_sentence,
    warm_up,
)
from poolcheck.adapters.torch_converter import DYNAMIC_LACKS, SHAPES
from poolcheck.adapters.torch_overrides import run_setup
from poolcheck.adapters.torch_tensors import LACKS as TENSOR_LACKS
from poolcheck.adapters.torch_tensors import (
    STRIDED,
    WRONG_TENSORS,
    aten_values,
    into_strided_out,
    mismatched_backward,
    tensor_source,
)
from poolcheck.adapters.user import check_signature, load_module
from poolcheck.arrays.inputs import VIEWS
from poolcheck.cases.case import Case
from poolcheck.cases.geometry import has_axes, output_shape
from poolcheck.dialects.dialect import Dialect
from poolcheck.errors import Unsupported, UsageError

# A converter never sees the unpooling of a dilated maximum, as torch refuses to trace it.
_DILATION_LACKS = {"torch dilates only a maximum": ["not max", "not max_unpool", "dilation"]}
_MKLDNN_LACKS = {
    "an mkldnn tensor has only max, avg and adaptive avg": [
        "adaptive_max or global_max or lp or global_lp or max_unpool or quantized or fractional_max"
    ],
    "an mkldnn tensor has no 1D pools": ["1D"],
    "an mkldnn tensor has no 3D adaptive average": ["3D", "adaptive_avg or global_avg"],
    "an mkldnn tensor has no uneven adaptive windows": ["uneven windows"],
    "an mkldnn tensor has no indices, dilation or divisor_override": [
        "indices or dilation or divisor_override"
    ],
    "an mkldnn tensor holds neither float64 nor integers": ["float64 or integers"],
    "an mkldnn tensor has its own layout, with a batch axis": [
        "channels last or transposed or unbatched"
    ],
}

# A library with torch's signatures gets the fractional pool only if its own `supports` names it.
_OPS_OF_A_LOOKALIKE = [op for op in TORCH_OPS if op != "fractional_max"]


class Torch(Adapter):
    modules = ("torch",)
    extras = "torch"
    options: ClassVar[Mapping[str, Option]] = {
        "api": API,
        "mode": Option("eager", ("eager", "compile")),
        "shapes": SHAPES,
        "tensor": Option("dense", ("dense", "mkldnn")),
        "engine": Option(""),
        "ops": Option(""),
        "setup": Option(""),
        "device": Option("cpu"),
        "threads": THREADS,
    }
    option_sets = (
        *("api=module", "threads=1", "tensor=mkldnn", "engine=qnnpack"),
        *("mode=compile", "mode=compile,shapes=dynamic"),
    )
    dialect = "torch"
    supports: Mapping[str, Any] = {"op": TORCH_OPS, "quantization": [False, True]}
    has_backward = has_layouts = True
    spellings: tuple[str, ...] = SPELLINGS
    no_kernel = (
        r"not implemented for '|Could not run '\S+' with arguments from the|"
        r"(bf16|fp16) path needs the cpu support"
    )

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.compiles = self.chosen["mode"] == "compile"
        self.dynamic = self.chosen["shapes"] == "dynamic"
        self.mkldnn = self.chosen["tensor"] == "mkldnn"
        self.chosen["engine"] = self.chosen["engine"].lower()
        self.device, engine, ops = (self.chosen[name] for name in ("device", "engine", "ops"))
        self.lacks: dict[str, list[str]] = LACKS | _DILATION_LACKS
        self.lacks |= _MKLDNN_LACKS if self.mkldnn else {}
        self.forks = self.device == "cpu"
        self.setup = lines(SETUP, engine and f"torch.backends.quantized.engine = {engine!r}")
        if engine == "qnnpack":
            self.lacks |= {"qnnpack has no 3D maximum": ["quantized", "max", "3D"]}
        if self.compiles or ops or self.device != "cpu":
            self.supports = {"op": _OPS_OF_A_LOOKALIKE if ops else TORCH_OPS}
        if not ops:
            self.supports = {**self.supports, "unpool_gradient": [False, True]}
        if not (self.compiles or self.mkldnn):
            self._offer_hostile_calls(through_aten=not ops and self.chosen["api"] == "functional")
        if self.compiles:
            # One pool's guard would have a whole graph traced again, so dynamic ones go alone.
            self.milliseconds, self.batch = (4000, 1) if self.dynamic else (700, 32)
        if self.dynamic and not self.compiles:
            raise UsageError("shapes=dynamic needs mode=compile")
        if self.dynamic:
            self.lacks |= DYNAMIC_LACKS
        if ops and self.chosen["api"] == "module":
            raise UsageError("ops= names functions, so it cannot go with api=module")
        self._refuse_idle_options()
        if ops:
            self.setup = lines(
                "import torch",
                "from poolcheck.adapters.user import load_module",
                f"F = load_module({ops!r})",
            )
        if file := self.chosen["setup"]:
            loader = "from poolcheck.adapters.user import load_module"
            self.setup = lines(self.setup, loader, f"load_module({file!r})")

    def _offer_hostile_calls(self, through_aten: bool) -> None:
        self.takes_int64 = True
        self.lacks |= TENSOR_LACKS
        self.supports = {**self.supports, **STRIDED}
        self.spellings += ("short_lists",)
        if through_aten:
            self.supports = {**self.supports, **WRONG_TENSORS}
            self.spellings += ("strided_out",)

    def _refuse_idle_options(self) -> None:
        if self.chosen["setup"] and (self.chosen["ops"] or self.chosen["engine"]):
            raise UsageError("setup= goes with neither ops= nor engine=: set those in its file")
        if self.mkldnn and self.compiles:
            raise UsageError("tensor=mkldnn needs mode=eager: torch.compile skips such a tensor")
        if self.mkldnn and self.device != "cpu":
            raise UsageError("tensor=mkldnn needs device=cpu")
        if self.chosen["engine"] and (self.mkldnn or self.compiles or self.device != "cpu"):
            raise UsageError(
                "engine= chooses quantised kernels, which need tensor=dense, mode=eager and "
                "device=cpu"
            )

    def rules(self) -> Dialect:
        """Each engine's own checks refuse a little more."""
        if self.chosen["engine"] == "qnnpack":
            return super().rules().changed(unbatched_quantized="open")
        if self.mkldnn:
            return super().rules().changed(zero_output_size="open")
        return super().rules()

    def load(self, say: Callable[[str], None]) -> str:
        let_idle_threads_sleep()
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        torch = import_module("torch")
        torch.set_num_threads(1)
        if engine := self.chosen["engine"]:
            Option("", torch.backends.quantized.supported_engines).checked("engine", engine)
        kind = torch.device(self.device).type
        if kind != "cpu" and not getattr(torch, kind).is_available():
            raise UsageError(f"device {self.device} is not available to this torch")
        # Each worker would otherwise import this anew, on its first backward.
        import_module("torch.fx.experimental.symbolic_shapes")
        if self.compiles:
            warm_up(torch, self.device)
        if self.chosen["ops"]:
            self._take_in(load_module(self.chosen["ops"]), torch)
            return self._declared(self.names["F"]) or str(torch.__version__)
        if self.chosen["setup"]:
            exec(SETUP, self.names)
            module = run_setup(self.chosen["setup"], torch, self.overrides)
            return self._declared(module) or str(torch.__version__)
        return super().load(say)

    def _declared(self, module: ModuleType) -> str:
        """Takes in what a user's module says about itself, and gives its version."""
        own = self.supports
        said = {key: getattr(module, key) for key in declared.KEYS if hasattr(module, key)}
        folder = Path(getattr(module, "__file__", None) or "").parent
        version = declared.declare(self, {"dialect": self.dialect, **said}, folder)
        self.supports = {**own, **self.supports}
        return version if isinstance(said.get("version"), str) else ""

    def _take_in(self, library: Any, torch: Any) -> None:
        self.names.update(torch=torch, F=library)
        offered = 0
        for op, (stem, _, _) in SIGNATURES.items():
            for rank in 1, 2, 3:
                if function := getattr(library, name := f"{stem}{rank}d", None):
                    tensors = ["input", "indices"] if op == "max_unpool" else ["input"]
                    if op in _OPS_OF_A_LOOKALIKE:
                        check_signature(function, name, tensors, argument_names(op, rank))
                    offered += 1
        if not offered:
            raise UsageError("ops: it has none of torch's pools, such as max_pool2d")

    def missing_kernel(self, case: Case, error: str) -> str | None:
        if self.chosen["ops"] and "does not require grad" in error:
            return "its output has no gradient function"
        return super().missing_kernel(case, error)

    def sentence(self, error: str) -> str:
        return plain_sentence(error) if self.compiles else error

    def shortcuts(self, cases: Sequence[Case]) -> Mapping[Case, Branch]:
        return compiled_together(self, cases)

    def set_threads(self, count: int) -> None:
        self.names["torch"].set_num_threads(count)

    def program(self, case: Case) -> Program:
        call = torch_call(case, self.chosen["api"], self.device)
        if self.chosen["ops"] and "F" in self.names and not hasattr(self.names["F"], call.path[2:]):
            raise Unsupported(f"it has no {call.path[2:]}")
        values, tensors = call.values, ["t.to_mkldnn()" if self.mkldnn else "t"]
        back = ".numpy(force=True)[None]" if case.unbatched else ".numpy(force=True)"
        indices = f"indices = chosen{back}"
        if case.dtype == "bfloat16":
            back = ".float()" + back
        if case.quantization:
            values, back = values | case.quantization._asdict(), ".int_repr()" + back
        if case.op == "max_unpool":
            values = values | {"output_size": list(case.input_shape[2:])}
            tensors += ["winners", "output_size=$output_size"]
        threads = self.threads_for(case)
        threading = threads > 1 and f"torch.set_num_threads({threads})"
        if case.mismatch or "strided_out" in case.spelling:
            made, called = (
                mismatched_backward(case) if case.mismatch else into_strided_out(case, self.device)
            )
            return Program(
                describe=lines(threading),
                prepare=lines(self._operands(case), made),
                call=called,
                read=lines(
                    f"y = out{back}",
                    case.return_indices and indices,
                    case.mismatch and "gradient = y",
                ),
                values=aten_values(case),
            )
        pooled = call.on(*tensors) + (".to_dense()" if self.mkldnn else "")
        definition = compilation = ""
        if self.compiles:
            definition, compilation, pooled = compiled_pool(
                case, pooled, values, self.dynamic, self.device
            )
        return Program(
            describe=lines(threading, definition),
            build=lines(call.layer, compilation),
            prepare=self._operands(case),
            call=lines(
                f"{'out, chosen' if case.return_indices else 'out'} = {pooled}",
                self.chosen["ops"] and f"y = out{back}",
            ),
            backward=_backward(case) if case.gradient else "",
            read=lines(
                not self.chosen["ops"] and f"y = out{back}",
                case.return_indices and indices,
                case.gradient and f"gradient = t.grad{back}",
            ),
            values=values,
        )

    def _operands(self, case: Case) -> str:
        """Makes `t`, and for unpooling `winners`."""
        moved = "" if self.device == "cpu" else f".to({self.device!r})"
        conversion = "torch.from_numpy({})" + (".bfloat16()" if case.dtype == "bfloat16" else "")
        conversion += moved
        if case.quantization:
            conversion = (
                f"torch._make_per_tensor_quantized_tensor({conversion}, $scale, $zero_point)"
            )
        tracked = ".requires_grad_()" if case.gradient and not case.mismatch else ""
        like = case.values() if case.layout in VIEWS else None
        winners = tensor_source("where", case, case.layout, "torch.from_numpy({})" + moved, like)
        return lines(
            f"t = {tensor_source('x', case, case.layout, conversion, like)}{tracked}",
            case.definition.inverts and f"winners = {winners}",
        )


def _backward(case: Case) -> str:
    if case.gradient_layout == "contiguous":
        return "out.backward(torch.from_numpy(upstream(out.shape)).to(out))"
    like = None
    if has_axes(case):
        sides = case.input_shape if case.definition.inverts else output_shape(case)
        like = case.upstream(tuple(max(side, 0) for side in sides))
    tensor = tensor_source("g", case, case.gradient_layout, "torch.from_numpy({}).to(out)", like)
    shape = "(1, *out.shape)" if case.unbatched else "out.shape"
    return lines(f"g = upstream({shape})", f"out.backward({tensor})")
