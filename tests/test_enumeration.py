"""Every query against an enumerator that shares no code with the compiler."""

import subprocess
import sys
from pathlib import Path

import pytest

from laws import check_case
from library import LIBRARY
from reference.cases import CASES, FIELDS, UNUSUAL
from reference.generator import random_case

IN_LANGUAGE_REFERENCE = ["chain", "hidden_crf", "parser", "segmenter", "figure", "field", "witness"]
# Machine code for these too.
UNLIKE_THEM = [
    "chunker", "functions", "lazy", "motif", "multilabel", "names", "padded",
]  # fmt: skip


def simulate(*arguments):
    run = subprocess.run(
        [sys.executable, Path(__file__).with_name("simulator.py"), *map(str, arguments)], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr


CHECKED_AGAIN = ["chain", "parser", "field"]  # The simulator checks the indices of all the others.


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(it, marks=[pytest.mark.inference] * (it in CHECKED_AGAIN))
        for it in IN_LANGUAGE_REFERENCE + UNLIKE_THEM
    ],
)
def test_machine_code_matches_enumeration(name):
    check_case(CASES[name], walks=name in ("chain", "parser", "field"), slopes=name in ("figure", "field", "functions"))


@pytest.mark.parametrize("seed", [1000])
def test_machine_code_for_random_grammars_matches_enumeration(seed):
    check_case(random_case(seed), walks=False, slopes=False)


@pytest.mark.parametrize("part", range(4))
def test_generated_code_matches_enumeration_and_stays_in_bounds(part):
    simulate(*[*CASES, *UNUSUAL, *FIELDS][part::4])


@pytest.mark.parametrize("first", range(0, 14, 7))
def test_random_grammars_match_enumeration_and_stay_in_bounds(first):
    simulate(first, 7)


@pytest.mark.parametrize("first", [40])
def test_any_root_can_be_planned_as_a_field(first):
    simulate("--as-field", first, 3)


@pytest.mark.parametrize("part", range(2))
def test_every_library_grammar_keeps_the_laws(part):
    simulate(*[f"library/{name}" for name in LIBRARY][part::2])


def test_equations_that_are_solved_match_enumeration():
    simulate("--solved", "knapsack")


def test_lists_of_rules_match_enumeration():
    simulate("--sparse", "parser", "second_order", "hidden_crf", "triples")


def test_examples_in_pairs_match_enumeration():
    simulate("--paired", "chain", "hmm", "legal_moves", "jump", "reverse")
