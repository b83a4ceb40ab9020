"""A place for a converter's temporary files that is emptied however its processes end."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

_JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


def confine_temporary_files() -> subprocess.Popen[bytes]:
    """From now on `tempfile` works in a folder that lasts as long as this process or a fork of it.

    A killed worker cannot tidy up, so a small process waits for their end of a pipe to close.
    Keep what is returned: it holds that end.
    """
    folder = tempfile.mkdtemp(prefix="poolcheck-")
    janitor = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _JANITOR, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # The backend's whole process group is killed.
    )
    tempfile.tempdir = os.environ["TMPDIR"] = folder
    return janitor
