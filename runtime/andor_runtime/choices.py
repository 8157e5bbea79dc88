"""Criteria and solvers by name, and the choice of a solver that `"auto"` makes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from andor_runtime.data.bindings import hint
from andor_runtime.learning import criteria, rounds
from andor_runtime.learning.blended import Blended
from andor_runtime.learning.criteria import Criterion
from andor_runtime.learning.cutting_plane import CuttingPlane
from andor_runtime.learning.frank_wolfe import FrankWolfe, FrankWolfeFirst
from andor_runtime.learning.incremental import Incremental
from andor_runtime.learning.lbfgs import LBFGS
from andor_runtime.learning.objective import Objective, Solver
from andor_runtime.learning.perceptron import Perceptron
from andor_runtime.learning.problem import Progress, Vector
from andor_runtime.learning.ranking import Ranking
from andor_runtime.learning.sgd import SGD

CRITERIA: dict[str, Callable[[], Any]] = {
    "likelihood": criteria.Likelihood,
    "softmax_margin": criteria.SoftmaxMargin,
    "hinge": criteria.Hinge,
    "perceptron": criteria.PerceptronLoss,
    "expected_loss": criteria.ExpectedLoss,
    "ramp": criteria.Ramp,
    "ranking": Ranking,
}
SOLVERS: dict[str, Callable[[], Solver]] = {
    "lbfgs": LBFGS,
    "sgd": SGD,
    "perceptron": Perceptron,
    "frank_wolfe": FrankWolfe,
    "cutting_plane": CuttingPlane,
    "incremental": Incremental,
    "blended": Blended,
}


@dataclass
class WhileExact:
    """The `usual` solver for as long as inference is exact, and from then on `blended`, whose objective is a bound on
    the true one. Whether a cut is exact depends on the weights."""

    usual: Any
    temperature: float
    max_passes: int
    blended: Blended | None = None

    def minimise(self, objective: Objective, w: Vector, seed: int, trained: bool = False) -> Iterator[Progress]:
        if not self.blended and objective.problem.is_exact(w, self.temperature):
            for step in rounds.minimise(replace(self.usual, max_passes=self.max_passes), objective, w, seed, trained):
                if not self.temperature and step.w is not w and not objective.problem.is_exact(step.w, 0):
                    break
                w = step.w
                yield step
            else:
                return
        self.blended = Blended() if self.max_passes == self.usual.max_passes else Blended(max_passes=self.max_passes)
        self.max_passes = self.blended.max_passes
        yield from rounds.minimise(self.blended, objective, w, seed, trained)


def choose_criterion(choice: Any) -> Any:
    if isinstance(choice, str) and choice not in CRITERIA:
        raise ValueError(f"there is no criterion {choice!r}{hint(choice, CRITERIA)}")
    if isinstance(choice, Perceptron):  # One name serves for both.
        return criteria.PerceptronLoss()
    criterion = CRITERIA[choice]() if isinstance(choice, str) else choice
    if isinstance(criterion, type) or not (isinstance(criterion, Criterion | Ranking) or callable(criterion)):
        raise TypeError(f"a criterion is a name, or an object such as andor.Hinge(); not {choice!r}")
    return criterion


def choose_solver(choice: Any, criterion: Any) -> Solver:
    is_hard = isinstance(criterion, Criterion) and criterion.temperature == 0
    is_perceptron = is_hard and criterion.loss_scale == 0
    if choice == "auto" and isinstance(criterion, Criterion) and not is_perceptron:
        usual = FrankWolfeFirst() if is_hard else LBFGS()
        return WhileExact(usual, criterion.temperature, usual.max_passes)
    if choice == "auto":
        choice = "perceptron" if is_perceptron else "lbfgs"
        choice = "cutting_plane" if isinstance(criterion, Ranking) else choice
    if isinstance(choice, str) and choice not in SOLVERS:
        raise ValueError(f"there is no solver {choice!r}{hint(choice, ['auto', *SOLVERS])}")
    solver: Solver = SOLVERS[choice]() if isinstance(choice, str) else choice
    if isinstance(solver, type) or not hasattr(solver, "minimise"):
        raise TypeError(f"a solver is a name, or an object such as andor.FrankWolfe(); not {choice!r}")
    if is_perceptron and isinstance(solver, LBFGS | SGD | FrankWolfe | CuttingPlane | Blended):
        raise ValueError(
            "at temperature 0 with no loss, the objective is least at w = 0, so minimising it learns nothing;"
            " use solver='perceptron', or criterion='hinge'"
        )
    return solver
