"""The results page, and the rules by which the experiments keep results and call findings."""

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
    assert sorted(path.name for path in files) == [
        "ms_per_frame.svg",
        "parameters.svg",
        "results.md",
    ]
    for path, text in files.items():
        assert path.read_text("utf-8") == text


def test_only_a_difference_beyond_the_larger_spread_between_seeds_is_a_finding(module):
    psnr = {"ea-vfi": 30, "ea-vfi-seed-1": 30.25, "no-attention": 29.5, "no-attention-seed-1": 29}
    trained = {
        name: {"rows": [{"scene": "real/a", "skip": 3, "psnr": value}]}
        for name, value in psnr.items()
    }
    results = module("results").Results({"trained": trained})
    assert [results.verdict(db) for db in (0.4, -0.5, 0.6, -0.6)] == [
        "+0.40, no finding",
        "-0.50, no finding",
        "**+0.60, better**",
        "**-0.60, worse**",
    ]
    names = ["no-attention", "ea-vfi", "no-attention-seed-1", "ea-vfi-seed-1"]
    assert results.ranking(names[1:], "real") == (
        "`ea-vfi-seed-1` ≈ `ea-vfi` > `no-attention-seed-1`"
    )


def test_a_result_is_made_again_only_when_its_inputs_change(module, tmp_path):
    keep, values = module("store").keep, iter([1, 2, 3])

    def kept(weights):
        inputs = {"weights": weights, "skips": (1, 3)}
        return keep(tmp_path / "a/b.json", inputs, lambda: {"rows": [next(values)]})["rows"]

    assert [kept("old"), kept("old"), kept("new"), kept("new")] == [[1], [1], [2], [2]]


def test_a_models_source_is_what_it_imports_and_no_other_model(module):
    sources = module("store").sources
    vfit, guided = ({path.name for path in sources(name)} for name in ("vfit", "guided"))
    assert {"vfit.py", "synblock.py", "windows.py"} <= vfit
    assert {"network.py", "layers.py"} <= guided
    assert not {"network.py", "ea_vfi.py"} & vfit


def test_no_page_is_made_from_unequal_or_missing_runs(module, tmp_path):
    folder = shutil.copytree(RESULTS, tmp_path / "results")
    path = folder / "trained/vfit.json"
    result = json.loads(path.read_text("utf-8"))
    result["inputs"]["minutes"] *= 2
    path.write_text(json.dumps(result))
    with pytest.raises(InputError, match="differ in their minutes"):
        module("page").page_files(folder)
    path.unlink()
    with pytest.raises(InputError, match=r"vfit\.json, which is missing"):
        module("page").page_files(folder)
