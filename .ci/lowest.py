"""Print the lowest versions that pyproject.toml allows, as constraints for pip.

Torch is left at the version of constraints.txt, as its older builds are several gigabytes.
"""

import re
import tomllib
from pathlib import Path

root = Path(__file__).parents[1]
project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
extras = [needs for name, needs in project["optional-dependencies"].items() if name != "dev"]
for requirement in sorted(set(project["dependencies"]).union(*extras)):
    name, lowest = re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()
    if name == "torch":
        lowest = re.search(r"(?m)^torch==(.*)", (root / "constraints.txt").read_text())[1]
    print(f"{name}=={lowest}")
