"""The code in the README and in the manual runs as written."""

import re
from pathlib import Path

import numpy as np
import pytest

import andor

ROOT = Path(__file__).parent.parent


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_readme(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("README.md")[0], {})
    assert "['DET', 'NOUN']" in capsys.readouterr().out
    assert blocks("README.md", "andor")[0] in andor.load("tagger.model").signature.sources["<library>/chain.andor"]


@pytest.mark.parametrize("page", ["beams", "vision"])
def test_the_first_example_of_a_page(page):
    exec(blocks(f"docs/{page}.md")[0], {})


def test_the_criterion_and_the_solver_of_the_page_on_learning():
    own = {"andor": andor}
    for block in blocks("docs/learning.md")[-2:]:
        exec(block, own)
    X, Y = np.random.default_rng(0).normal(size=(10, 4, 2)), np.arange(40).reshape(10, 4) % 3
    fits = [andor.compile("dense_chain").fit(X, Y, own["sharpened"], solver) for solver in ("lbfgs", own["Descent"]())]
    assert np.isclose(fits[0].history[-1].objective, fits[1].history[-1].objective, rtol=1e-4)
