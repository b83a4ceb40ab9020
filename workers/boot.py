"""The script that starts a `Spawned` process, perhaps in an interpreter that has no poolcheck.

It makes our packages importable from where they lie, without exposing the site-packages around
them, whose numpy and frameworks are not that interpreter's.
"""

import gc
import os
import pickle
import sys
from importlib import util


def main() -> None:
    gc.set_threshold(100_000)  # A framework's import makes many objects, and no garbage.
    del sys.path[0]  # This folder, whose modules must not shadow a backend's.
    # The standard streams carry our messages, so the backend gets others to read and print to.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for stream in sys.stdout, sys.stderr:  # Or a backend's print fails in some locales.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    size = int.from_bytes(requests.read(8), "little")
    folders, import_path, pickled_main = pickle.loads(requests.read(size))
    sys.path[:0] = import_path

    class Finder:
        @staticmethod
        def find_spec(name: str, *_: object) -> object:
            if name not in folders:
                return None
            return util.spec_from_file_location(name, f"{folders[name]}/__init__.py")

    sys.meta_path.insert(0, Finder)  # type: ignore[arg-type]
    pickle.loads(pickled_main)(requests, replies)


if __name__ == "__main__":
    main()
