"""Scripts on Windows and macOS, whose differences are imitated here."""

import os
import runpy
import sys
from types import SimpleNamespace

import psutil
import pytest
from driving import line, mutant

from poolcheck.reports.repro import write_reproductions

PADDED = line("max", [-1], 2, pads=1)
MIB = 1 << 20


@pytest.mark.parametrize("platform", ["linux", "darwin", "win32"])
def test_peak_memory_is_read_in_the_platforms_own_way(judged, tmp_path, monkeypatch, platform):
    report = judged(mutant("pads_with_zero"), PADDED)
    report.findings[0].kind, report.findings[0].symptom = "crash", "memory without bound"
    (script,) = write_reproductions(report, tmp_path)
    usage = SimpleNamespace(ru_maxrss=2000 * (MIB if platform == "darwin" else 1024))
    resource = SimpleNamespace(
        getrusage=lambda _: usage, setrlimit=lambda *_: None, RUSAGE_SELF=0, RLIMIT_DATA=2
    )
    memory = SimpleNamespace(peak_wset=2000 * MIB)
    monkeypatch.setitem(sys.modules, "resource", None if platform == "win32" else resource)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: memory)
    with pytest.raises(AssertionError, match="it took 2000 MiB"):
        exec(script.read_text().replace("sys.platform", repr(platform)), {"__file__": str(script)})


def test_a_kernel_on_another_drive_is_named_by_its_whole_path(judged, tmp_path, monkeypatch):
    report = judged(mutant("pads_with_zero"), PADDED)

    def across_drives(*_):
        raise ValueError("path is on mount 'C:', start on mount 'D:'")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", across_drives)
        (script,) = write_reproductions(report, tmp_path)
    with pytest.raises(AssertionError, match="got 0"):
        runpy.run_path(str(script))
