"""andor: a compiler for structured prediction.

>>> model = andor.compile("chain").fit(X, Y)
>>> model.predict(X)
"""

from andor.compiling import compile, compile_text, load
from andor_runtime.data.annotations import UNSET, Partial
from andor_runtime.errors import DataError, Error, GrammarError, NoDerivation, TooLarge
from andor_runtime.inference.options import Derivation, Inference, Plan
from andor_runtime.learning.criteria import L2, Likelihood
from andor_runtime.learning.lbfgs import LBFGS
from andor_runtime.model import Model

__all__ = [
    "L2",
    "LBFGS",
    "UNSET",
    "DataError",
    "Derivation",
    "Error",
    "GrammarError",
    "Inference",
    "Likelihood",
    "Model",
    "NoDerivation",
    "Partial",
    "Plan",
    "TooLarge",
    "compile",
    "compile_text",
    "load",
]
