"""The lines by which a script brings out a stray access that a plain call would survive."""

from __future__ import annotations

from poolcheck.adapters.base import Adapter

VARIED_HEAP = [
    "# What a stray read or write meets depends on the heap, so vary that.",
    "held = []",
    "for size in np.random.randint(1, 150, 500):",
    "    held = held[-15:] + [np.random.rand(size)]",
]
# These two go before the backend is imported, so that it is imported once.
GUARDED_RESTART = [
    "from poolcheck.workers.guarded_script import guarded_copies, restart_guarded",
    "",
    "restart_guarded(globals())  # with unmapped pages around every array",
    "",
]
CHECKED_RESTART = """
# Start again with glibc's heap checks, which abort on a write just outside a block.
script = globals().get('__file__', '') if __name__ == '__main__' else ''
is_checked = 'MALLOC_CHECK_' in os.environ
if sys.platform == 'linux' and script.endswith('.py') and not is_checked:
    preload = 'libc_malloc_debug.so.0 ' + os.environ.get('LD_PRELOAD', '')
    os.environ.update(MALLOC_CHECK_='3', LD_PRELOAD=preload)
    os.execv(sys.executable, [sys.executable, script])

""".splitlines()
_FENCED = """\
def fenced(a):
    # A copy that {side} at a page which may be neither read nor written.
    if sys.platform == 'win32':
        return a.copy('K')
    reach = sum((n - 1) * step for n, step in zip(a.shape, a.strides)) + a.itemsize
    page = 1 << 16
    size = (max(reach, 0) // page + 2) * page
    memory = mmap.mmap(-1, size + 2 * page)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for fence in start, start + page + size:
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence), page, 0)
    copy = np.ndarray(a.shape, a.dtype, memory, {offset}, a.strides)
    copy[...] = a
    return copy

"""


def fencing(adapter: Adapter, detail: str) -> list[str]:
    """Defines `fenced`, for the side on which the run saw the access."""
    if "before the start" in detail:
        return _FENCED.format(side="starts", offset="page").splitlines()
    offset = "page + size - max(reach, 0)"
    if adapter.overread:
        offset += f" - {adapter.overread}"
    if adapter.alignment:
        offset = f"({offset}) // {adapter.alignment} * {adapter.alignment}"
    return _FENCED.format(side="ends", offset=offset).splitlines()
