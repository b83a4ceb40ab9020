"""Installs the lowest release that pyproject.toml allows of each dependency and named extra."""

import subprocess
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [each for name in sys.argv[1:] for each in project["optional-dependencies"][name]]
lowest = [each.replace(">=", "==") for each in project["dependencies"] + extras]
for arguments in lowest, ["--no-deps", "."]:
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-compile", *arguments], check=True)
