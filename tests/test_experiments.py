"""The results page, and the rules by which the experiments keep and show results."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import pytest

from evslomo.core import InputError

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "docs/results"


@pytest.fixture
def module(monkeypatch):
    """Imports a module of `experiments/`, which is no part of the installed package."""
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"experiments.{name}")


def test_the_page_and_its_plots_are_what_the_results_give(module):
    files = module("page").page_files(RESULTS)
    assert ROOT / "docs/results.md" in files
    for path, text in files.items():
        assert path.read_text("utf-8") == text


def with_runs(folder, gains_db, minutes=30):
    """Add training runs that beat the cross-fade by so much."""
    fade = json.loads((folder / "skips/fade.json").read_text("utf-8"))
    subjects = json.loads((folder / "subjects/fade.json").read_text("utf-8"))
    (folder / "trained").mkdir(exist_ok=True)
    for name, gain_db in gains_db.items():
        rows = [
            row | {"psnr": row["psnr"] + gain_db, "parameters": 1000, "stage": stage}
            for row in fade["rows"] + subjects["rows"]
            for stage in (None, "warping", "synthesis", "refinement")
        ]
        about = {
            "inputs": subjects["inputs"] | {"minutes": minutes},
            "steps": 9,
            "trained_on": "",
            "rows": rows,
        }
        (folder / f"trained/{name}.json").write_text(json.dumps(fade | about))


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RESULTS, tmp_path / "results", ignore=shutil.ignore_patterns("trained"))


def test_an_ablation_is_shown_only_if_its_networks_learned_something(module, folder):
    def page():
        return module("page").page_files(folder)[folder.with_suffix(".md")]

    with_runs(folder, {"ea-vfi": 3, "time-lens": 1, "no-attention": 2.5, "bins-8": 1.5})
    shown = [f"| {label} |" in page() for label in ("`no-attention`", "`bins-8`", "warping")]
    assert shown == [True, False, False]
    with_runs(folder, {"ea-vfi": 1, "time-lens": 3})
    assert [f"| {label} |" in page() for label in ("`no-attention`", "warping")] == [False, True]


def test_architectures_join_one_at_a_time_and_the_missing_are_named(module, folder):
    with_runs(folder, {"vfit": 3})
    page = module("page").page_files(folder)[folder.with_suffix(".md")]
    assert "| `vfit` | 1,000 | 9 |" in page
    assert "Not run at this budget: guided, efi-net, ea-vfi, time-lens." in page


def test_a_result_is_made_again_only_when_its_inputs_change(module, tmp_path):
    keep, values = module("store").keep, iter([1, 2, 3])

    def kept(weights):
        inputs = {"weights": weights, "skips": (1, 3)}
        return keep(tmp_path / "a/b.json", inputs, lambda: {"rows": [next(values)]})["rows"]

    assert [kept("old"), kept("old"), kept("new"), kept("new")] == [[1], [1], [2], [2]]


def test_no_page_is_made_from_unequal_or_missing_runs(module, folder):
    with_runs(folder, {"ea-vfi": 3})
    with_runs(folder, {"vfit": 3}, minutes=60)
    with pytest.raises(InputError, match="differ in their minutes"):
        module("page").page_files(folder)
    (folder / "skips/flow.json").unlink()
    with pytest.raises(InputError, match=r"flow\.json, which is missing"):
        module("page").page_files(folder)
