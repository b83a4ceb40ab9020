"""A drawn network, a drawn port of it, and a drawn way to keep the two from being compared.

The truth is what running both on onnxruntime shows. POOLCHECK_EXAMPLES sets the number of ports.
"""

import contextlib
import os
import tempfile

import numpy as np
import onnx
import pytest
from driving import in_process
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from onnx_models import parsed

LENGTHS = (24, 25)
POOLS = st.fixed_dictionaries(
    {
        "op": st.sampled_from(["AveragePool", "MaxPool"]),
        "kernel": st.integers(2, 3),
        "stride": st.integers(1, 2),
        "pad": st.integers(0, 1),
        "ceil": st.integers(0, 1),
    }
)
# Each changes one block of a convolution, a ReLU and a pool. Some do harm only in some blocks.
CHANGES = {
    "the ReLU comes after the pool": lambda block: block | {"is_swapped": True},
    "another ceil mode": lambda block: block | {"ceil": 1 - block["ceil"]},
    "the pads are written out as zeros": lambda block: block | {"has_pad_node": True},
    "the pool is a slice": lambda block: block | {"op": "Conv"},
    "a factor": lambda block: block | {"after": 2.0},
    "a factor that is undone": lambda block: block | {"before": 0.25, "after": 4.0},
    "the ReLU is lost": lambda block: block | {"activation": "Identity"},
    "nothing": lambda block: block,
}
OBSTACLES = (
    "8 bits",
    "a branch",
    "a label",
    "an unknown op",
    "a static source",
    "other types",
    "none",
)


def _nodes(blocks, rounds):
    """From `x0` to `y`. If it `rounds`, the input and each block's output have 8 bits."""
    lines = []
    for n, block in enumerate(blocks):
        x, pad = f"x{n}", block["pad"]
        if rounds:
            lines.append(
                f"q{n} = QuantizeLinear({x}, step, zero)  d{n} = DequantizeLinear(q{n}, step, zero)"
            )
            x = f"d{n}"
        lines.append(
            f"c{n} = Conv({x}, w{n})  f{n} = Constant<value_float={block.get('before', 1.0)}>()"
        )
        lines.append(f"a{n} = Mul(c{n}, f{n})")
        pads = [0, 0] if block.get("has_pad_node") else [pad, pad]
        window = f"kernel_shape=[{block['kernel']}], strides=[{block['stride']}], pads={pads}"
        pool = f"{block['op']}<{window}, ceil_mode={block['ceil']}>({{}})"
        if block["op"] == "Conv":
            pool = f"Conv<{window}, group=4>({{}}, first{block['kernel']})"
        steps = [
            f"{block.get('activation', 'Relu')}({{}})",
            *[f"Pad({{}}, pad{pad})"] * block.get("has_pad_node", 0),
            pool,
        ]
        x = f"a{n}"
        for number, step in enumerate([*steps[1:], steps[0]] if block.get("is_swapped") else steps):
            lines.append(f"s{n}_{number} = {step.format(x)}")
            x = f"s{n}_{number}"
        lines.append(
            f"g{n} = Constant<value_float={block.get('after', 1.0)}>()  x{n + 1} = Mul({x}, g{n})"
        )
    return "\n".join([*lines, f"y = Identity(x{len(blocks)})"])


def _network(blocks, obstacle, is_source):
    nodes = _nodes(blocks, obstacle == "8 bits" and not is_source)
    length = LENGTHS[0] if obstacle == "a static source" and is_source else "length"
    inputs, start, end = f"float[1,4,{length}] x", "x0 = Identity(x)", "out = Identity(y)"
    if obstacle == "a branch":
        inputs += ", int64 rate"
        branches = f"then_branch = a () => (float[] y) {{{nodes}}}, "
        branches += "else_branch = b () => (float[] e) {e = Neg(x)}"
        nodes, end = "is_usual = Equal(rate, usual)", f"out = If<{branches}>(is_usual)"
    elif obstacle == "a label":
        end = "total = ReduceSum(y, last)  label = ArgMax<axis=1>(total)  out = Cast<to=1>(label)"
    elif obstacle == "an unknown op" and is_source:
        end = "out = local.Mine(y)"
    elif obstacle == "other types" and not is_source:
        inputs, start = inputs.replace("float", "int32"), "x0 = Cast<to=1>(x)"
    constants = """float step = {0.04}, int8 zero = {0}, int64 usual = {16000}, int64[1] last = {2},
        int64[6] pad0 = {0,0,0,0,0,0}, int64[6] pad1 = {0,0,1,0,0,1}"""
    model = parsed(f"({inputs}) => (float[] out) <{constants}> {{{start} {nodes} {end}}}", 22)
    chance = np.random.default_rng(0)
    weights = {f"w{n}": chance.normal(0, 0.4, (4, 4, 2)) for n in range(len(blocks))}
    weights |= {f"first{n}": np.tile(np.eye(n)[0], (4, 1, 1)) for n in (2, 3)}
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f4"), name))
    return model


def _largest_gap(source, port):
    """Between the two networks with nothing in the way, as a share of the largest output."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level, gaps = 1, 4, []
    models = [_network(blocks, "none", True).SerializeToString() for blocks in (source, port)]
    sessions = [onnxruntime.InferenceSession(model, options) for model in models]
    for length in LENGTHS:
        x = np.random.default_rng(1).normal(size=(1, 4, length)).astype("f4")
        want, got = (session.run(None, {"x": x})[0] for session in sessions)
        gaps.append(
            np.abs(want - got).max() / np.abs(want).max() if want.shape == got.shape else np.inf
        )
    return max(gaps)


def check(blocks, place, change, obstacle):
    place %= len(blocks)
    port = [CHANGES[change](block) if n == place else block for n, block in enumerate(blocks)]
    gap = _largest_gap(blocks, port)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        onnx.save(_network(blocks, obstacle, True), "source.onnx")
        onnx.save(_network(port, obstacle, False), "net.onnx")
        options = "--against=source.onnx", f"--dim=length={LENGTHS[0]}..{LENGTHS[1]}", "--no-shrink"
        ran = in_process("model", "net.onnx", "-bonnxruntime@optimization=none", *options)
    if gap > 0.01:
        assert ran.status != 0, ran.out
    elif (
        change in ("nothing", "a factor that is undone", "the ReLU comes after the pool")
        and gap < 1e-5
    ):
        assert ran.status in ([0] if obstacle in ("none", "a static source") else [0, 2]), ran.out


@pytest.mark.parametrize("count", [6, pytest.param(25, marks=pytest.mark.slow)])
def test_no_broken_port_exits_0_and_no_harmless_change_exits_1(count):
    ports = given(
        st.lists(POOLS, min_size=1, max_size=3),
        st.integers(0, 2),
        st.sampled_from(list(CHANGES)),
        st.sampled_from(OBSTACLES),
    )
    settings(
        max_examples=int(os.environ.get("POOLCHECK_EXAMPLES", count)),
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )(ports(check))()
