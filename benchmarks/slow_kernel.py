"""What `--minutes 1` catches when each call takes 50 ms, and more on a larger input.

python benchmarks/slow_kernel.py [--declared] [--every N] [--at-once N]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import mutants

KERNEL = """
import sys, time
sys.path.append({folder!r})
import mutants

class Slow:
    milliseconds = {milliseconds}

    def __getattr__(self, name):
        found = getattr(mutants.{name}, name)
        if name not in ("forward", "backward", "unpool"):
            return found

        def slowly(case, *arrays):
            time.sleep(0.05 + case.cells * 1e-5)
            return found(case, *arrays)

        return slowly

pool = Slow()
"""


def run(folder, milliseconds, name):
    path = Path(folder, f"slow_{name}.py")
    here = str(Path(__file__).resolve().parent)
    path.write_text(KERNEL.format(folder=here, name=name, milliseconds=milliseconds))
    command = [sys.executable, "-m", "poolcheck", "run", "-b", f"{path}:pool", "--minutes=1", "-j2"]
    start = time.monotonic()
    status = subprocess.run(command, capture_output=True, check=False).returncode
    seconds = time.monotonic() - start
    print(f"{name:36} exit {status} in {seconds:.0f} s", flush=True)
    return status, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--declared", action="store_true", help="the kernel says milliseconds = 50")
    parser.add_argument("--every", type=int, default=1, help="take every Nth wrong kernel")
    parser.add_argument("--at-once", type=int, default=2, help="the runs mostly sleep")
    options = parser.parse_args()
    names = list(mutants.WRONG)[:: options.every]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.at_once) as pool:
        done = list(pool.map(partial(run, folder, 50 if options.declared else 0.3), names))
    caught, longest = sum(status == 1 for status, _ in done), max(seconds for _, seconds in done)
    print(f"\nCaught {caught} of {len(names)}. The longest run took {longest:.0f} s.")


if __name__ == "__main__":
    main()
