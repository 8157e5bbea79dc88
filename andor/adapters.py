"""What the scikit-learn estimator and the PyTorch layer take for a grammar."""

import os
from collections.abc import Mapping
from typing import Any

from andor.compiling import compile, compile_text
from andor_runtime.model import Model

type Grammar = str | os.PathLike[str] | Model


def own_model(grammar: Grammar, given: Mapping[str, Any]) -> Model:
    """A model that nothing else holds, for a path, a library name, a grammar's text or another model."""
    if isinstance(grammar, Model):
        if given:
            raise TypeError(f"a model has its constants and domains already, so it takes no `{next(iter(given))}`")
        return grammar.copy()
    return compile_text(grammar, **given) if isinstance(grammar, str) and "{" in grammar else compile(grammar, **given)
