"""andor: a compiler for structured prediction.

>>> model = andor.compile("chain").fit(X, Y)
>>> model.predict(X)
"""

from andor.compiling import compile, compile_text, load
from andor_runtime.bounds import Bounds
from andor_runtime.data.annotations import UNSET, Partial
from andor_runtime.errors import DataError, Error, GrammarError, NoDerivation, TooLarge
from andor_runtime.fields.options import BP, ConvexBP, Report
from andor_runtime.inference.options import Derivation, Inference, Plan
from andor_runtime.learning.criteria import (
    Criterion,
    ExpectedLoss,
    Hinge,
    Likelihood,
    PerceptronLoss,
    Ramp,
    SoftmaxMargin,
)
from andor_runtime.learning.cutting_plane import CuttingPlane
from andor_runtime.learning.frank_wolfe import FrankWolfe
from andor_runtime.learning.lbfgs import LBFGS
from andor_runtime.learning.perceptron import Perceptron
from andor_runtime.learning.problem import Progress
from andor_runtime.learning.ranking import Ranking
from andor_runtime.learning.regularizers import L1, L2, ElasticNet, Norm
from andor_runtime.learning.sgd import SGD
from andor_runtime.model import Model

__all__ = [
    "BP",
    "L1",
    "L2",
    "LBFGS",
    "SGD",
    "UNSET",
    "Bounds",
    "ConvexBP",
    "Criterion",
    "CuttingPlane",
    "DataError",
    "Derivation",
    "ElasticNet",
    "Error",
    "ExpectedLoss",
    "FrankWolfe",
    "GrammarError",
    "Hinge",
    "Inference",
    "Likelihood",
    "Model",
    "NoDerivation",
    "Norm",
    "Partial",
    "Perceptron",
    "PerceptronLoss",
    "Plan",
    "Progress",
    "Ramp",
    "Ranking",
    "Report",
    "SoftmaxMargin",
    "TooLarge",
    "compile",
    "compile_text",
    "load",
]  # fmt: skip
