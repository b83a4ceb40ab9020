import subprocess
import venv

import pytest

from poolcheck.suites.profiles import PROFILES, Profile


@pytest.fixture(scope="session")
def old_onnxruntime(pytestconfig):
    """An interpreter with onnxruntime 1.17.3 and numpy 1.x, and no poolcheck."""
    folder = pytestconfig.cache.mkdir("onnxruntime-1.17.3")
    python = folder / "bin/python"
    if not (folder / "ready").exists():
        venv.create(folder, clear=True, symlinks=True, with_pip=True)
        packages = ["onnxruntime==1.17.3", "onnx==1.16.0", "numpy<2"]
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "--no-compile", *packages], check=True
        )
        (folder / "ready").touch()
    return python


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A working folder for `driving.in_process`, with profiles of a few hundred cases."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Kernels are rewritten within a second.
    monkeypatch.setitem(PROFILES, "quick", Profile(200, 0, 40, 8, 0, 0))
    monkeypatch.setitem(PROFILES, "default", Profile(500, 0, 80, 8, 0, 0))
    return tmp_path
