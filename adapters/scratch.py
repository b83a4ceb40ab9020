"""Temporary folders that are removed however the processes that use them end."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

_JANITOR = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"


def janitor_for(folder: str) -> subprocess.Popen[bytes]:
    """Have the folder removed once this process and every fork of it have ended.

    A killed process cannot tidy up, so a small process waits for their end of a pipe to close.
    Keep what is returned: it holds that end.
    """
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _JANITOR, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # The backend's whole process group is killed.
    )


def confine_temporary_files() -> subprocess.Popen[bytes]:
    """From now on `tempfile` works in a folder that lasts as long as the janitor is kept."""
    folder = tempfile.mkdtemp(prefix="poolcheck-")
    tempfile.tempdir = os.environ["TMPDIR"] = folder
    return janitor_for(folder)
