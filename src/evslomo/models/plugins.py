"""Models and measures in a user's own Python file, named as `FILE.py:NAME`."""

import re
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple

from evslomo.core import InputError

_REFERENCE = re.compile(r"(?P<file>.+?\.py):(?P<name>\w+)(@(?P<weights>.+))?", re.IGNORECASE)


class Plugin(NamedTuple):
    """A name that a Python file defines. For a model, `@WEIGHTS` may follow it."""

    file: Path
    name: str
    weights: Path | None = None

    @classmethod
    def parse(cls, text: str | Path) -> "Plugin | None":
        """None for a text of any other form."""
        if not (found := _REFERENCE.fullmatch(str(text))):
            return None
        weights = Path(found["weights"]).expanduser() if found["weights"] else None
        return cls(Path(found["file"]).expanduser(), found["name"], weights)

    @property
    def label(self) -> str:
        """Without the folder, so that it is the same on every machine."""
        return f"{self.file.name}:{self.name}"

    def with_weights(self, weights: str | Path) -> str:
        return f"{self.file}:{self.name}@{weights}"

    def load(self) -> Any:
        """Run the file, which may import the modules beside it, and return what it names so."""
        if not self.file.is_file():
            raise InputError(f"There is no file {self.file}.", "Give FILE.py:NAME, with its path.")
        spec = spec_from_file_location(f"evslomo_plugin_{self.file.stem}", self.file.absolute())
        assert spec and spec.loader
        if (folder := str(self.file.absolute().parent)) not in sys.path:
            sys.path.append(folder)
        # Dataclasses need the module listed while it runs. Unlisted afterwards, its classes are
        # pickled by value, and so reach workers that do not have the file.
        module = sys.modules[spec.name] = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        finally:
            del sys.modules[spec.name]
        if not hasattr(module, self.name):
            raise InputError(f"{self.file} defines no {self.name}.", "Check the name's spelling.")
        return getattr(module, self.name)
