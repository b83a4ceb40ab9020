"""The script that starts a `Child`, perhaps in an interpreter that has no poolcheck."""

import os
import sys
from importlib import import_module, util


def main(parent: str, scratch: str, *packages: str) -> None:
    del sys.path[0]  # This folder, whose modules must not shadow a library's.
    origins = dict(package.split("=", 1) for package in packages)

    class Finder:
        @staticmethod
        def find_spec(name: str, *_: object) -> object:
            return util.spec_from_file_location(name, origins[name]) if name in origins else None

    sys.meta_path.insert(0, Finder)  # type: ignore[arg-type]
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    import_module("poolcheck.models.child").serve(*pipes, int(parent), scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
