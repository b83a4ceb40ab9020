"""pnnx: a TorchScript or ONNX model, converted and run on ncnn or as pnnx's own Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

from poolcheck.adapters import onnx_graph, torch_call, torch_converter
from poolcheck.adapters.base import Adapter, Option
from poolcheck.adapters.batching import Branch, in_groups, input_numbers, output_numbers
from poolcheck.adapters.ncnn import net_source
from poolcheck.adapters.program import Program, compiled, lines
from poolcheck.adapters.scratch import confine_temporary_files
from poolcheck.cases.case import Case
from poolcheck.errors import UsageError
from poolcheck.result import Array

_OPSET = 22
_SAVE = {
    "torch": ("m.pt", "torch.jit.trace(module, examples, check_trace=False).save(path)"),
    "onnx": ("m.onnx", "onnx.save(model, path)"),
}
# Left to itself, pnnx runs the model on indices of its own making, which may be out of range.
_GIVE_INPUTS = """\
    files = [f'{folder}/in{n}.npy' for n in range(len(examples))]
    for file, t in zip(files, examples):
        np.save(file, t.numpy())
    command.append('input=' + ','.join(files))"""
_RUN = """\
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        last = done.stderr.strip().rpartition('\\n')[2]
        raise RuntimeError(f'pnnx ends with status {done.returncode}: {last}')"""
_COLLECT = {
    "python": "    converted = runpy.run_path(f'{folder}/m_pnnx.py')['Model']().eval()",
    "ncnn": """\
    param = Path(folder, 'm.ncnn.param').read_text()
    usage = Path(folder, 'm_ncnn.py').read_text()
log = done.stderr""",
}
_OPEN_NET = lines(
    r"if said := re.search(r'^ignore \S+|^unsupported.*', log, re.M):",
    "    raise NotImplementedError(f'pnnx says: {said[0]}')",
    net_source(),
)
_BATCH_AXES = r"""found = re.findall(r'(\w+)\.numpy\(.*?batch_index=(\d+)', usage)
batch_axis = {blob: int(axis) for blob, axis in found}"""


def _conversion(source: str, target: str, cases: Sequence[Case]) -> str:
    """From `module` and `examples`, or `model`, to `converted`, or `param`, `usage` and `log`."""
    file, save = _SAVE[source]
    return lines(
        "with tempfile.TemporaryDirectory() as folder:",
        f"    path = f'{{folder}}/{file}'",
        f"    {save}",
        "    command = [pnnx.EXEC_PATH, path, 'fp16=0']",
        source == "torch" and any(case.definition.inverts for case in cases) and _GIVE_INPUTS,
        _RUN,
        _COLLECT[target],
    )


def _extraction(case: Case) -> str:
    results = ["y", "indices"][: 1 + case.return_indices]
    return lines(
        "with net.create_extractor() as extractor:",
        *(
            f"    extractor.input('in{n}', ncnn.Mat({x}, batch_index=batch_axis['in{n}']).clone())"
            for n, x in enumerate(torch_converter.arrays(case))
        ),
        *(
            lines(
                f"    status, mat = extractor.extract('out{n}')",
                "    if status or mat.empty():",
                '        raise RuntimeError(f"ncnn\'s extract returns status {status}")',
                f"    {name} = np.array(mat.numpy(batch_index=batch_axis['out{n}']))",
            )
            for n, name in enumerate(results)
        ),
    )


class Pnnx(Adapter):
    modules = ("pnnx", "torch", "ncnn")
    extras = "torch,ncnn"
    options: ClassVar[Mapping[str, Option]] = {
        "source": Option("torch", tuple(_SAVE)),
        "target": Option("ncnn", ("ncnn", "python")),
        "api": torch_call.API,
    }
    option_sets = ("api=module", "source=onnx", "target=python")
    milliseconds = 120
    batch = 32

    def __init__(self, chosen: Mapping[str, str]) -> None:
        super().__init__(chosen)
        self.dialect = self.source = self.chosen["source"]
        self.from_onnx, self.to_ncnn = self.source == "onnx", self.chosen["target"] == "ncnn"
        if self.from_onnx and self.chosen["api"] == "module":
            raise UsageError("api= is torch's, so it cannot go with source=onnx")
        self.conversion = partial(_conversion, self.source, self.chosen["target"])
        self.spellings = onnx_graph.SPELLINGS if self.from_onnx else torch_call.SPELLINGS
        ops = onnx_graph.OPERATORS if self.from_onnx else torch_converter.SUPPORTS["op"]
        self.supports = {"op": list(ops), "neighbours": [False, True]}
        self.lacks = {
            **(onnx_graph.onnx_lacks(_OPSET) if self.from_onnx else torch_converter.LACKS),
            "the converted model cannot be fed bfloat16 from numpy": ["bfloat16"],
            "pnnx takes no empty tensors": ["empty batch or empty axis"],
        }
        if self.to_ncnn:
            self.supports = {**self.supports, "dtype": ["float32"]}
            self.overread = 64  # ncnn's contract. A Mat rounds the array that it wraps up to 16.
        self.setup = lines(
            f"import os, {'re' if self.to_ncnn else 'runpy'}, subprocess, tempfile",
            self.to_ncnn and "from pathlib import Path",
            "os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # pnnx has onnxruntime built in",
            "import ncnn, pnnx" if self.to_ncnn else "import pnnx",
            onnx_graph.SETUP if self.from_onnx else torch_call.SETUP,
            self.from_onnx and not self.to_ncnn and "import torch",
        )

    def load(self, say: Callable[[str], None]) -> str:
        version = super().load(say)
        if "torch" in self.names:
            self.names["torch"].set_num_threads(1)
            import_module("torch.fx.experimental.symbolic_shapes")  # Or each worker would.
        self._janitor = confine_temporary_files()
        self.refusals.share_with_forks()
        runtime = self.names["ncnn" if self.to_ncnn else "torch"]
        return f"{version} on {runtime.__name__} {runtime.__version__}"

    def numbering(self, case: Case) -> Array | None:
        return onnx_graph.onnx_numbering(case) if self.from_onnx else None

    def program(self, case: Case) -> Program:
        if self.from_onnx:
            source = onnx_graph.model_program(case, _OPSET)
        else:
            source = torch_converter.module_program(case, self.chosen["api"])
        build = lines(source.build, self.conversion([case]), self.to_ncnn and _OPEN_NET)
        read = torch_converter.with_batch_axis(case)
        if self.to_ncnn:
            prepare, call = _BATCH_AXES, _extraction(case)
        else:
            results = ["y", "indices"][: 1 + case.return_indices]
            prepare = f"inputs = {torch_converter.tensors(case)}"
            call = lines(
                f"{', '.join(results)} = converted(*inputs)",
                *(f"{name} = {name}.numpy()" for name in results),
            )
        return Program(source.describe, build, prepare, call, read=read, values=source.values)

    def missing_kernel(self, case: Case, error: str) -> str | None:
        return None if self.from_onnx else torch_converter.torch_refusal(self, case)

    def shortcuts(self, cases: Sequence[Case]) -> Mapping[Case, Branch]:
        if self.from_onnx:
            branches = [Branch(self, case) for case in cases]
        else:
            branches = torch_converter.runnable_branches(self, cases)
        ready = {}
        for group, names in in_groups(self._convert_together, branches):
            for branch, *own in zip(
                group, input_numbers(group), output_numbers(group), strict=True
            ):
                if self.to_ncnn:
                    branch.names.update(_own_part(names, *own))
                    branch.pending = _OPEN_NET
                else:
                    branch.names["converted"] = partial(_own_outputs, names, *own)
                ready[branch.case] = branch
        return ready

    def _convert_together(self, branches: Sequence[Branch]) -> dict[str, Any]:
        names = dict(self.names)
        if self.from_onnx:
            models = [branch.names["model"] for branch in branches]
            names["model"] = onnx_graph.joint_model(names["onnx"], models)
        else:
            names["module"] = torch_converter.joint_module(branches)
        if "torch" in names:
            fed = [eval(torch_converter.tensors(b.case), b.names) for b in branches]
            names["examples"] = tuple(t for own in fed for t in own)
        exec(compiled(self.conversion([branch.case for branch in branches])), names)
        if not self.to_ncnn:
            names["converted"](*names["examples"])  # One branch that raises would fail them all.
        elif complaint := re.search(r"^unsupported.*", names["log"], re.M):
            # This complaint names no layer, so only halving the batch can tell whose it is.
            raise NotImplementedError(complaint[0])
        return names


def _own_outputs(names: Mapping[str, Any], inputs: range, outputs: range, *given: Any) -> Any:
    examples = names["examples"]
    found = names["converted"](*examples[: inputs.start], *given, *examples[inputs.stop :])
    return found[outputs.start : outputs.stop] if len(outputs) > 1 else found[outputs.start]


def _own_part(names: Mapping[str, Any], inputs: range, outputs: range) -> dict[str, str]:
    """A joint conversion's files, as if of one branch: ncnn loads no model with a bad layer."""
    renamed = {f"in{own}": f"in{n}" for n, own in enumerate(inputs)}
    renamed |= {f"out{own}": f"out{n}" for n, own in enumerate(outputs)}
    blobs, layers, said = set(renamed), list[str](), []
    for line in reversed(names["param"].splitlines()[2:]):
        _, name, reads, writes, *rest = line.split()
        named = rest[: int(reads) + int(writes)]
        if blobs.intersection(named[int(reads) :]):
            blobs.update(named)
            layers.insert(0, line)
            said += re.findall(rf"^ignore \S+ {re.escape(name)} .*", names["log"], re.M)
    usage = [
        line
        for line in names["usage"].splitlines()
        if renamed.keys() & set(re.findall(r"(\w+)\.numpy\(", line))
    ]

    def text(rows: list[str]) -> str:
        return re.sub(r"\b(in|out)\d+\b", lambda m: renamed.get(m[0], m[0]), "\n".join([*rows, ""]))

    param = text(["7767517", f"{len(layers)} {len(blobs)}", *layers])
    return {"param": param, "usage": text(usage), "log": "\n".join(said)}
