import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Real recordings, which are not part of the repository."""
    default = Path(__file__).parents[2] / "shared/data"
    folder = Path(os.environ.get("EVSLOMO_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("set EVSLOMO_TEST_DATA to a folder of sample recordings")
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process; returns its status, stdout and stderr."""
    from evslomo.cli import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["evslomo", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(words, stop.value.code, *capsys.readouterr())

    return run
