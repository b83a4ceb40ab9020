"""An option is shown to be in effect, or is refused with the reason."""

import multiprocessing
import os
import platform

import ncnn
import onnx
import pytest
from driving import case_file, poolcheck, run_script
from option_effects import (
    EFFECTS,
    LIBRARY_EFFECTS,
    MAX,
    PADDLE2ONNX_EFFECTS,
    SLOW_EFFECTS,
    assert_in_effect,
)

from poolcheck import UsageError
from poolcheck.adapters import registry
from poolcheck.adapters.spec import parse_spec

ON_X86 = platform.machine().lower() in ("x86_64", "amd64")
CLASHES = {
    "torch@shapes=dynamic": "needs mode=compile",
    "torch@tensor=mkldnn,mode=compile": "needs mode=eager",
    "torch@tensor=mkldnn,device=cuda": "needs device=cpu",
    "torch@engine=qnnpack,tensor=mkldnn": "quantised kernels",
    "torch@engine=qnnpack,mode=compile": "quantised kernels",
    "paddle@onednn=on,mode=dynamic": "never calls oneDNN",
    "paddle@onednn=on,device=gpu": "needs device=cpu",
    "paddle@mode=static,device=gpu": "falls back to the CPU",
    "onnxruntime@storage_order=1,opset=7": "needs opset 8",
    "onnxruntime@storage_order=1,quantized=qlinear": "no indices",
    "ncnn@fp16_arithmetic=off": "needs storage=fp16",
    "pnnx@source=onnx,api=module": "cannot go with source=onnx",
    "openvino@opset=13": "needs source=onnx",
    "tensorflow@onednn=on,device=gpu": "needs device=cpu",
}


def options_of(specs):
    return {(spec.name, name) for spec in map(parse_spec, specs) for name, _ in spec.options}


def test_every_option_of_every_backend_has_its_evidence():
    declared = {
        (backend, name)
        for backend, home in registry.BUILT_IN.items()
        for name in registry.adapter_class(home).options
        if "ready_made" not in home  # These only pass their options on to a route.
    }
    effects = *EFFECTS, *SLOW_EFFECTS, *PADDLE2ONNX_EFFECTS, *LIBRARY_EFFECTS
    # These need other hardware. Their refusal here is tested below, and in test_devices.py.
    refused = {("ncnn", "fp16_arithmetic"), ("torch", "device"), ("paddle", "device")}
    counted = {("torch", "setup")}  # The report has its evidence: see test_aim.py.
    counted.add(("onnx", "optimize"))  # So do the findings in tests/routes.
    assert declared == options_of(effect.spec for effect in effects) | refused | counted


@pytest.mark.parametrize(
    "effect",
    [*EFFECTS, *(pytest.param(effect, marks=pytest.mark.slow) for effect in SLOW_EFFECTS)],
    ids=lambda effect: effect.spec,
)
def test_the_library_shows_the_option(effect, tmp_path):
    assert_in_effect(effect, tmp_path)


@pytest.mark.parametrize("spec", CLASHES)
def test_an_option_that_another_would_undo_is_refused(spec):
    with pytest.raises(UsageError, match=CLASHES[spec]):
        parse_spec(spec)


def replayed(folder, spec, *cases, **environment):
    listed = case_file(folder, *(cases or [MAX]))
    return poolcheck(folder, "replay", listed, "-b", spec, "-j1", env=os.environ | environment)


@pytest.mark.skipif(not ON_X86, reason="other CPUs have the kernels")
def test_ncnn_refuses_fp16_where_it_would_run_float32(tmp_path):
    ran = replayed(tmp_path, "ncnn@storage=fp16")
    assert (ran.status, "would run the float32 ones" in " ".join(ran.err.split())) == (2, True)


@pytest.mark.parametrize(("option", "is_on"), [("", True), (",fp16_arithmetic=off", False)])
def test_ncnn_computes_in_fp16_as_it_does_by_default(option, is_on):
    adapter = parse_spec(f"ncnn@storage=fp16{option}").adapter()
    names = {"ncnn": ncnn, "param": "7767517\n1 1\nInput x 0 1 x\n"}
    exec(adapter.net(1), names)
    assert names["net"].opt.use_fp16_arithmetic == is_on


def test_ncnn_is_not_credited_with_bf16_kernels_that_it_lacks(tmp_path):
    shapes = [1, 1, 2], [1, 1, 2, 2], [1, 1, 2, 2, 2]
    cases = [MAX | {"input_shape": shape, "dtype": "bfloat16"} for shape in shapes]
    cases.append({"op": "adaptive_max", "input_shape": shapes[1], "output_size": 1})
    cases[-1]["dtype"] = "bfloat16"
    ran = replayed(tmp_path, "ncnn@storage=bf16", *cases)
    assert ran.outcomes == ["unsupported", "pass", "unsupported", "unsupported"]


def test_an_opset_that_onnx_lacks_is_refused(tmp_path):
    ran = replayed(tmp_path, "onnx-reference@opset=99")
    assert (ran.status, "has none after" in " ".join(ran.err.split())) == (2, True)


def test_an_opset_that_onnxruntime_does_not_know_is_no_fault_of_the_pool(tmp_path):
    opset = onnx.defs.onnx_opset_version() + 1
    graph = f"""<ir_version: 10, opset_import: ["" : {opset}]>
    pool (float[1, 8, 4, 6] x) => (float[1, 8, 3, 5] y) {{ y = MaxPool<kernel_shape=[2, 2]>(x) }}"""
    ran = replayed(tmp_path, "onnxruntime", MAX | {"graph": graph})
    assert ran.outcomes == ["unsupported"]
    assert f"does not know opset {opset} yet" in " ".join(ran.out.split())


def test_no_other_opset_stands_in_for_the_one_that_was_asked_for(tmp_path):
    """onnxruntime has a kernel for GlobalLpPool only up to opset 21."""
    whole = {"op": "global_lp", "input_shape": [1, 1, 4], "p": 2}
    assert replayed(tmp_path, "onnxruntime", whole, MAX).outcomes == ["unsupported", "pass"]
    assert replayed(tmp_path, "onnxruntime@opset=21", whole).outcomes == ["pass"]


@pytest.mark.slow
def test_a_pool_that_stays_at_another_opset_is_unsupported_and_holds_no_other_back(tmp_path):
    whole = {"op": "global_avg", "input_shape": [1, 1, 4, 4]}
    ran = replayed(tmp_path, "torch-onnx@opset=13", MAX, whole, PYTHONIOENCODING="cp1252")
    assert ran.outcomes == ["pass", "unsupported"]
    assert "at opset 13" in ran.out


@pytest.mark.slow
def test_compile_is_refused_where_it_is_switched_off(tmp_path):
    ran = replayed(tmp_path, "torch@mode=compile", TORCHDYNAMO_DISABLE="1")
    assert (ran.status, "would run eagerly" in " ".join(ran.err.split())) == (2, True)


@pytest.mark.slow
def test_paddle_on_a_device_does_not_fall_back_to_the_cpu(tmp_path):
    assert replayed(tmp_path, "paddle@device=gpu").status == 2
    setup = parse_spec("paddle@device=gpu").adapter().setup.replace("'gpu'", "'cpu'")
    flag = "FLAGS_enable_api_kernel_fallback"
    (script := tmp_path / "flag.py").write_text(f"{setup}\nprint(paddle.get_flags({flag!r}))")
    assert f"{flag!r}: False" in run_script(script).stdout


def test_paddle2onnx_says_that_it_needs_fork(monkeypatch):
    monkeypatch.setattr(multiprocessing, "get_all_start_methods", lambda: ["spawn"])
    with pytest.raises(UsageError, match="needs a system with fork"):
        parse_spec("paddle2onnx").adapter().load(print)
