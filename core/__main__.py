"""Where the command starts."""

import atexit
import gc
from importlib import import_module


def main() -> None:
    # Imports and runs make many small objects, and few of them in cycles.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    command = import_module("poolcheck.cli.main")
    gc.freeze()  # Hypothesis collects once in each job, which would copy all these pages.
    command.main()


if __name__ == "__main__":
    main()
