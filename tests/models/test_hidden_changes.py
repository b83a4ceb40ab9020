"""Changes that a loose comparison of two runs would miss, and rewrites that it would blame."""

import pytest
from driving import in_process
from onnx_models import saved

HALVE = "AveragePool<kernel_shape=[2], strides=[2]>"
IN_8_BITS = "q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)"
CONSTANTS = """<float step = {0.004}, uint8 zero = {0}, float three = {3}, float big = {1280},
    float16 half_one = {15360}, int64[1] back = {-1}, int64[1] far = {-99}, int64[1] last = {2},
    float[2,4] table = {1,2,3,4,-4,0,2,1}, float[1,4,1] weights = {0.501,0.752,-0.253,1.27},
    int8[1,4,1] stored = {50,75,-25,127}, float unit = {0.01},
    int64 many = {900}, int64 few = {750}>"""


def widest(size):
    return f"MaxPool<kernel_shape=[{size}], pads=[{size // 2},{size // 2}]>"


X, EMBEDDED = "float[1,4,8] x", "e = Gather(table, x)  t = Transpose<perm=[0,2,1]>(e)"
LABEL = "g = GlobalAveragePool(x)  a = ArgMax<axis=2>(g)"
# By name: the exit status, the inputs, the output's type, the source's nodes and the port's.
PORTS = {
    "scores beside large boxes lose their pool": (
        *(2, X, "float"),
        f"p = {widest(3)}(x)  s = Sigmoid(p)  a = Sigmoid(x)  b = Mul(a, big)  "
        "y = Concat<axis=1>(b, s)",
        "s = Sigmoid(x)  b = Mul(s, big)  y = Concat<axis=1>(b, s)",
    ),
    "one unsteady label does not excuse all": (
        *(1, "float[1,2,8192] x", "int64"),
        f"p = {HALVE}(x)  y = ArgMax<axis=1>(p)",
        f"p = {HALVE}(x)  h = Cast<to=10>(p)  m = Mul(h, half_one)  y = ArgMin<axis=1>(m)",
    ),
    "a label is no magnitude": (
        *(1, X, "int64"),
        f"{LABEL}  y = Add(a, many)",
        f"{IN_8_BITS}  {LABEL.replace('(x)', '(d)')}  y = Add(a, few)",
    ),
    "8 bits are wrong for one value of a flag": (
        *(1, f"{X}, bool flag", "float"),
        f"n = Add(x, three)  a = Where(flag, x, n)  y = {HALVE}(a)",
        f"{IN_8_BITS}  n = Sub(d, three)  a = Where(flag, d, n)  y = {HALVE}(a)",
    ),
    "tokens are reversed": (
        *(1, "int64[1,8] x", "float"),
        f"{EMBEDDED}  y = {HALVE}(t)",
        f"{EMBEDDED}  r = Slice(t, back, far, last, back)  y = {HALVE}(r)",
    ),
    "the output is 0 on noise": (
        *(2, X, "float"),
        f"p = {HALVE}(x)  a = Sub(p, big)  y = Relu(a)",
        f"p = {HALVE}(x)  a = Sub(p, big)  r = Relu(a)  y = Neg(r)",
    ),
    "a square output is transposed": (
        *(1, X, "float"),
        f"y = {HALVE}(x)",
        f"p = {HALVE}(x)  y = Transpose<perm=[0,2,1]>(p)",
    ),
    "only the weights have 8 bits": (
        *(0, X, "float"),
        f"c = Conv(x, weights)  y = {HALVE}(c)",
        f"w = DequantizeLinear(stored, unit)  c = Conv(x, w)  y = {HALVE}(c)",
    ),
    "a wide maximum is written as two narrow ones": (
        *(0, "float[1,2,16] x", "float"),
        f"a = {widest(5)}(x)  b = {widest(9)}(x)  y = Concat<axis=1>(a, b)",
        f"a = {widest(5)}(x)  b = {widest(5)}(a)  y = Concat<axis=1>(a, b)",
    ),
}


def status(folder, source, port, *options):
    paths = saved(folder, port, 19), saved(folder, source, 19, name="source.onnx")
    return in_process("model", paths[0], "--against", paths[1], "-bonnxruntime", *options).status


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PORTS)
def test_a_port_gets_its_status(tmp_path, name):
    due, inputs, output, *nodes = PORTS[name]
    texts = (f"({inputs}) => ({output}[] y) {CONSTANTS} {{{each}}}" for each in nodes)
    assert status(tmp_path, *texts) == due


@pytest.mark.parametrize(("read", "due"), [("Mul(x, mask)", 2), ("Identity(x)", 0)])
def test_a_port_may_lack_only_an_input_that_nothing_reads(tmp_path, read, due):
    source = f"({X}, float[1,1,8] mask) => (float[] y) {{a = {read}  y = {HALVE}(a)}}"
    assert status(tmp_path, source, f"({X}) => (float[] y) {{y = {HALVE}(x)}}") == due


def test_a_pad_that_follows_the_size_in_its_own_way_is_not_cleared(tmp_path):
    pool = "a = Pad(x, pads)  y = AveragePool<kernel_shape=[3]>(a)"
    source = f"(float[1,1,8] x) => (float[] y) <int64[6] pads = {{0,0,1,0,0,1}}> {{{pool}}}"
    port = f"""(float[1,1,n] x) => (float[] y)
    <int64[5] head = {{0,0,1,0,0}}, int64[1] k = {{7}}> {{
        n = Shape<start=2>(x)  end = Sub(n, k)  pads = Concat<axis=0>(head, end)  {pool}
    }}"""
    assert status(tmp_path, source, port, "--dim=n=12") == 2
