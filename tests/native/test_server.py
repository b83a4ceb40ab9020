"""The C server on each target, called directly, as a whole run for each fault would take long."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from driving import DATA, program, slow_after

from poolcheck import Case, Unsupported, UsageError, expected
from poolcheck.adapters.base import Crashed
from poolcheck.adapters.native.tracing import Tracer, Untraceable
from poolcheck.adapters.spec import parse_spec
from poolcheck.arrays.guards import AT_END, AT_START, GUARDS, PLACEMENTS

ANTICS = DATA / "native/antics.c"
ANTIC_NAMES = """behaves prints aborts reads_past writes_past writes_before writes_past_heap
writes_past_kept frees_twice returns_heap asks_too_much recurses dies_at_exit spins sleeps
writes_input tells_place""".split()  # noqa: SIM905
EVERY_TARGET = pytest.mark.parametrize(
    "target", slow_after(4, ["gcc", "aarch64", "powerpc", "cortex", "clang"]), indirect=True
)


def antic(name, cells=3):
    values = [ANTIC_NAMES.index(name), *range(1, cells)]
    return Case("max", (1, 1, cells), dtype="int32", input=tuple(values), kernel=(1,), stride=(1,))


@contextmanager
def loaded(target, file, *options, flags=""):
    with mock.patch.dict(os.environ, target.environment(flags)):
        library = parse_spec(target.spec(file, *options)).adapter()
        os.environ.update(library.environment())
        library.load(print)
        yield library


def answer(library, case, x=None, placement=AT_END):
    """The values, the indices and the gradient, from a server that then has to exit cleanly."""
    x = case.values().copy() if x is None else x
    with mock.patch.object(GUARDS, "placement", placement):
        kernel = library.kernel()
    try:
        pool = library.prepared(kernel, case)
        y, indices = kernel.forward(pool, case, x)
        gradient = kernel.backward(pool, case, x) if case.gradient else None
    except Crashed:
        library._server = kernel.server.child.stop()
        raise
    library.finish()
    return y, indices, gradient


@pytest.fixture(scope="module")
def antics(target):
    with loaded(target, ANTICS) as library:
        variables = dict(os.environ)
    library.variables = variables
    return library


@pytest.fixture
def kernel(antics):
    with mock.patch.dict(os.environ, antics.variables):
        yield antics


@EVERY_TARGET
class TestOnEachTarget:
    @pytest.mark.parametrize("name", ["behaves", "prints"])
    def test_an_answer_comes_back_whole(self, kernel, name):
        case = antic(name, 40_000)  # It is larger than a pipe.
        assert (answer(kernel, case)[0] == case.values()).all()

    @pytest.mark.parametrize(
        ("name", "placement", "words"),
        [
            ("aborts", AT_END, "^killed by SIGABRT; its last output: not today$"),
            ("dies_at_exit", AT_END, "^killed by SIGABRT$"),
            (
                "reads_past",
                AT_END,
                "^killed by .*: it reads {or_writes}past the end of a buffer of 12",
            ),
            (
                "writes_past",
                AT_END,
                "^killed by .*: it {reads_or}writes past the end of a buffer of 12",
            ),
            ("writes_past", AT_START, "^it writes past the end of a buffer of 12 bytes$"),
            ("writes_before", AT_START, "^killed by .*: it {reads_or}writes before the start of a"),
            ("writes_before", AT_END, "^it writes before the start of a buffer of 12 bytes$"),
            (
                "writes_past_heap",
                AT_END,
                "^it writes past the end of a buffer of 24 bytes on its heap$",
            ),
            (
                "writes_past_kept",
                AT_END,
                "^it writes past the end of a buffer of 24 bytes on its heap$",
            ),
            ("frees_twice", AT_END, "^it frees a buffer twice"),
            ("recurses", AT_END, r"^killed by (SIGSEGV|a UsageFault \(stack overflow\))"),
        ],
    )
    def test_a_crash_is_named(self, kernel, name, placement, words):
        is_mpu = kernel.interface["guards"] == "mpu"  # It cannot tell a read from a write.
        words = words.format(or_writes="or writes " * is_mpu, reads_or="reads or " * is_mpu)
        with pytest.raises(Crashed, match=words):
            answer(kernel, antic(name), placement=placement)

    def test_a_new_heap_block_is_poison_and_a_huge_one_is_null(self, kernel):
        assert answer(kernel, antic("returns_heap"))[0].flat[0] == 0x7B7B7B7B
        assert answer(kernel, antic("asks_too_much"))[0].flat[0] == 1

    def test_a_changed_input_is_handed_back(self, kernel):
        x = antic("writes_input").values().copy()
        answer(kernel, antic("writes_input"), x)
        assert x.flat[-1] == -2


@pytest.mark.parametrize("target", ["gcc"], indirect=True)
def test_buffers_lie_where_released_baselines_had_them(kernel):
    places = [answer(kernel, antic("tells_place"), placement=each)[0] for each in PLACEMENTS]
    assert [place.flat[0] for place in places] == [4096 - 12, 0, 4]


@pytest.mark.parametrize("target", ["cortex"], indirect=True)
def test_a_case_past_the_target_s_memory_is_unsupported(kernel):
    with pytest.raises(Unsupported, match="too little memory"):
        answer(kernel, antic("behaves", 300_000))
    assert answer(kernel, antic("behaves", 200_000))[0].size == 200_000


@pytest.mark.parametrize("target", slow_after(2, ["gcc", "powerpc", "cortex"]), indirect=True)
@pytest.mark.parametrize("last", ["true", "false"])
def test_strides_indices_and_gradients(target, last):
    fields = {"op": "max", "kernel": 2, "return_indices": True, "gradient": True}
    with loaded(target, DATA / "native/strided.c", flags=f"-DLAST={last}") as library:
        for layout, width in ("contiguous", 4), ("sliced", 4), ("sliced", 5):
            case = Case.from_dict(fields | {"input_shape": [2, 3, 3, width], "layout": layout})
            want = expected(case)
            got = answer(library, case, placement=PLACEMENTS[width % 3])
            assert all(map(np.array_equal, got, (want.values, want.indices, want.gradient)))


@pytest.mark.parametrize("target", ["gcc"], indirect=True)
def test_a_write_into_a_gap_is_found(target):
    case = Case.from_dict({"op": "max", "input_shape": [1, 2, 3, 4], "kernel": 2})
    with loaded(target, DATA / "native/strided.c", flags="-DFAULT_gap") as library:
        answer(library, case)
        with pytest.raises(Crashed, match="writes into a gap"):
            answer(library, case.replace(layout="sliced"))


@pytest.mark.parametrize("target", ["gcc"], indirect=True)
def test_a_dialect_file_is_found_beside_the_kernel(target, tmp_path):
    shutil.copy(DATA / "faulty_kernel.c", tmp_path)
    (tmp_path / "rules.toml").write_text('name = "beside"\n')
    says = """'-DSAYS="dialect": "rules.toml"'"""
    with loaded(target, tmp_path / "faulty_kernel.c", flags=says) as library:
        assert library.rules().name == "beside"


@pytest.mark.parametrize("target", ["gcc"], indirect=True)
def test_only_the_end_of_a_sparse_input_is_sent(target):
    fields = {"op": "max", "input_shape": [1, 2, 1, 2**30], "fill": "sparse", "kernel": [1, 2]}
    case = Case.from_dict(fields | {"stride": [1, 2**30 - 2]})
    with loaded(target, DATA / "native/strided.c") as library:
        assert answer(library, case, case.values())[0].tolist() == [[[[0, 0]], [[0, 72]]]]


@pytest.mark.parametrize("target", slow_after(1, ["gcc", "clang", "aarch64"]), indirect=True)
def test_an_overflow_of_a_block_from_new_is_found(target, tmp_path):
    program(target.variables["CXX"])
    shutil.copy(ANTICS, tmp_path / "kernel.cpp")
    with loaded(target, tmp_path / "kernel.cpp", flags="-std=c++17") as library:
        answer(library, antic("behaves"))
        with pytest.raises(Crashed, match="past the end of a buffer of 24 bytes on its heap"):
            answer(library, antic("writes_past_heap"))


def library_of(target, folder, *flags, header=None):
    shutil.copy(ANTICS, folder / "kernel.c")
    shutil.copy(header or DATA.parents[1] / "adapters/native/poolcheck.h", folder / "poolcheck.h")
    command = [target.variables["CC"], "-shared", "-fPIC", "-g", *flags, "kernel.c"]
    subprocess.run([*command, "-o", "libkernel.so"], cwd=folder, check=True)
    return folder / "libkernel.so"


@pytest.mark.parametrize("target", ["gcc"], indirect=True)
def test_a_library_built_against_the_header_of_0_3_0_works_and_is_guarded(target, tmp_path):
    file = library_of(target, tmp_path, header=DATA / "native/poolcheck_0.3.0.h")
    with loaded(target, file) as library:
        assert answer(library, antic("behaves"))[0].tolist() == [[[0, 1, 2]]]
        with pytest.raises(Crashed, match="of 24 bytes on its heap"):
            answer(library, antic("writes_past_heap"))
        with pytest.raises(Untraceable, match="was not built with -fsanitize-coverage"):
            Tracer(library)


@pytest.mark.parametrize(
    ("target", "flags"),
    slow_after(1, [("clang", ""), ("gcc", ""), ("clang", "-shared-libasan")]),
    indirect=["target"],
)
def test_a_sanitized_library_gets_its_compiler_s_runtime(target, flags, tmp_path):
    file = library_of(target, tmp_path, "-fsanitize=address,undefined", *flags.split())
    with loaded(target._replace(variables={"CC": ""}), file) as library:
        assert answer(library, antic("asks_too_much"))[0].flat[0] == 1
        with pytest.raises(Crashed, match=r"a read past the end of a buffer at kernel\.c:\d+"):
            answer(library, antic("reads_past"))


@pytest.mark.parametrize("target", ["aarch64", "cortex"], indirect=True)
def test_a_build_for_another_cpu_says_what_to_add(target):
    refusal = pytest.raises(UsageError, match=r"antics\.c@runner=qemu-a")
    with refusal, loaded(target._replace(runner=""), ANTICS):
        pass


@pytest.mark.parametrize("target", ["gcc"], indirect=True)
def test_a_noexec_folder_gives_a_hint(target):
    noexec = mock.Mock(f_flag=os.ST_NOEXEC)
    with loaded(target, ANTICS) as library, mock.patch("os.statvfs", return_value=noexec):
        os.chmod(f"{os.environ['POOLCHECK_BUILD_FOLDER']}/server", 0o600)  # noqa: PTH101
        with pytest.raises(UsageError, match=r"Permission denied.*noexec: set \$TMPDIR"):
            library.load(print)


@pytest.mark.parametrize(
    "target", slow_after(2, ["gcc", "aarch64", "clang", "powerpc", "cortex"]), indirect=True
)
def test_a_tracer_tells_paths_apart_and_survives_the_kernel(target):
    with mock.patch.dict(os.environ, target.environment()):
        adapter = parse_spec(target.spec(ANTICS)).adapter()
        with Tracer(adapter, most_blocks=100_000) as tracer:
            first = tracer.trace(antic("behaves"))
            assert (first.outcome, 1234 in first.constants) == ("returned", True)
            assert tracer.trace(antic("behaves", 4)) == first
            below, equal, above = (tracer.trace(antic("behaves", n)) for n in (1233, 1234, 1235))
            assert (below, equal.outcome) == (first, "unsupported")
            assert above.marks - below.marks and equal.marks - below.marks - above.marks
            for name, outcome in ("reads_past", "crash"), ("spins", "hang"):
                trace = tracer.trace(antic(name))
                assert (trace.outcome, bool(trace.marks - first.marks)) == (outcome, True)
                assert tracer.trace(antic("behaves")) == first  # It is from a new process.


@pytest.mark.parametrize("target", ["gcc"], indirect=True)
def test_a_library_with_the_hooks_is_traced_and_a_sleeping_call_is_a_hang(target, tmp_path):
    file = library_of(target, tmp_path, "-fsanitize-coverage=trace-pc,trace-cmp")
    with Tracer(parse_spec(str(file)).adapter(), seconds=1) as tracer:
        assert tracer.trace(antic("sleeps")).outcome == "hang"
        assert tracer.trace(antic("behaves")).marks
