"""The parser against independent tools, on real code that is installed anyway.

`python -m tests.benchmarks.builtin.accuracy` covers the whole standard library, and every language.
"""

import random
from pathlib import Path

import mypyc
import pytest

from tests.builtin.oracles import Tally, compare_python, compare_with_lizard, standard_library


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
def test_pythons_standard_library_matches_ast_radon_complexipy_and_lizard():
    tally = Tally()
    for path, text in standard_library(with_tests=False):
        compare_python(tally, path, text, complexity=random.Random(path.name).random() < 0.4)
    assert tally.differences == []
    assert tally.compared["definitions"] > 400
    assert min(tally.compared["cyclomatic"], tally.compared["cognitive"]) > 3000


def test_real_c_agrees_with_lizard():
    tally = Tally()
    for path in Path(mypyc.__file__).parent.glob("lib-rt/*.c"):
        compare_with_lizard(tally, path, path.read_text())
    assert tally.compared["cognitive"] > 300
    # lizard counts `#if` as a branch, and reads only its first arm.
    assert tally.agreement("cyclomatic") > 0.9
    assert min(tally.agreement("found"), tally.agreement("cognitive")) > 0.97
