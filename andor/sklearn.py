"""Any grammar as a scikit-learn estimator."""

import os
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from andor.adapters import Grammar, own_model
from andor.extras import need
from andor_runtime.choices import choose_criterion
from andor_runtime.data.annotations import as_annotations, read_annotations
from andor_runtime.data.arrays import checked
from andor_runtime.data.codec import UNSET
from andor_runtime.errors import DataError
from andor_runtime.learning.ranking import Ranking, misordered
from andor_runtime.learning.regularizers import L2
from andor_runtime.model import Model
from andor_runtime.signature import Signature

need("sklearn", "sklearn")

from sklearn.base import BaseEstimator  # noqa: E402
from sklearn.metrics import accuracy_score  # noqa: E402
from sklearn.utils import ClassifierTags, check_random_state  # noqa: E402
from sklearn.utils.metaestimators import available_if  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402


@lru_cache
def _signature_of(grammar: str, _modified: int) -> Signature:
    return own_model(grammar, {}).signature


def _signature(estimator: Estimator) -> Signature:
    """scikit-learn asks what kind of estimator this is before any fit, and often. After one, the file may be gone."""
    grammar = getattr(estimator, "model_", estimator.grammar)
    if isinstance(grammar, Model):
        return grammar.signature
    return _signature_of(os.fspath(grammar), os.stat(grammar).st_mtime_ns if os.path.isfile(grammar) else 0)


def _takes_a_matrix(signature: Signature) -> bool:
    forms = [(data.type, data.ndim) for data in signature.inputs]
    return forms == [("real", 1)] and all(size.shared for size in signature.sizes)


def _ranks(estimator: Estimator) -> bool:
    return bool(estimator.criterion == "ranking" or isinstance(estimator.criterion, Ranking))


def _has_classes(signature: Signature) -> bool:
    """Whether the only output is one value, from a domain that is the same for every example."""
    if [(output.ndim, output.record) for output in signature.outputs] != [(0, False)]:
        return False
    asked = defaultdict[str, int](int)
    signature.arrays[signature.outputs[0].array].box(asked)
    return all(size.shared for size in signature.sizes if size.name in asked)


def _classifies(estimator: Estimator) -> bool:
    return _has_classes(_signature(estimator)) and not _ranks(estimator)


class Estimator(BaseEstimator):
    """`grammar` is a path, a library name, a grammar's text or a `Model`. `given` is as for `andor.compile`, and its
    names are parameters like the others, which are as for `Model.fit`. After a fit, `model_` is the `Model`.

    A grammar whose one output is a label makes a classifier. With any other, `X` and `y` are as a `Model` takes them.
    """

    model_: Model

    def __init__(
        self,
        grammar: Grammar = "multiclass_svm",
        *,
        criterion: Any = "likelihood",
        solver: Any = "auto",
        C: float = 1.0,
        regularizer: Any = None,
        inference: Any = None,
        unreachable: Any = "error",
        decision: Any = "auto",
        warm_start: bool = False,
        random_state: Any = 0,
        **given: Any,
    ) -> None:
        self.grammar, self.criterion, self.solver, self.C, self.regularizer = grammar, criterion, solver, C, regularizer
        self.inference, self.unreachable, self.decision = inference, unreachable, decision
        self.warm_start, self.random_state, self._given = warm_start, random_state, given

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, the options of a criterion, a solver or a regulariser too: `solver__gap`."""
        own: dict[str, Any] = super().get_params(deep=False)
        options = {name: getattr(value, "__dataclass_fields__", ()) for name, value in own.items() if deep}
        return own | self._given | {f"{name}__{it}": getattr(own[name], it) for name in options for it in options[name]}

    def set_params(self, **parameters: Any) -> Self:
        own = super().get_params(deep=False)
        for key, value in sorted(parameters.items()):
            name, _, option = key.partition("__")
            if option and not hasattr(getattr(self, name, None), option):
                raise ValueError(f"there is no parameter {key!r}: {name} is {getattr(self, name, None)!r}")
            if name in own:
                setattr(self, name, replace(getattr(self, name), **{option: value}) if option else value)
            else:  # The compiler knows which names the grammar has.
                self._given = self._given | {name: value}
        return self

    def __sklearn_tags__(self) -> Any:
        tags, signature = super().__sklearn_tags__(), _signature(self)
        tags.target_tags.required, tags.input_tags.two_d_array = True, _takes_a_matrix(signature)
        tags.input_tags.sparse = _takes_a_matrix(signature) or any(it.type == "features" for it in signature.inputs)
        if _classifies(self):
            is_binary = signature.outputs[0].domains == ["bool"]
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_class=not is_binary)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _examples(self, X: Any, reset: bool = False) -> Any:
        if _takes_a_matrix(_signature(self)):
            return validate_data(self, X, reset=reset, accept_sparse="csr")
        return X

    def _collect_classes(self, y: Any) -> None:
        """Any two classes can stand for false and true."""
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        self._members = self.classes_.tolist()
        if _signature(self).outputs[0].domains == ["bool"]:
            if len(self.classes_) != 2:
                raise ValueError(f"Only binary classification is supported. y has {len(self.classes_)} class(es)")
            self._members = [False, True]

    def _annotations(self, y: Any) -> Any:
        if not _classifies(self):
            return y
        members = dict(zip(self.classes_.tolist(), self._members, strict=True))
        return [members.get(label, label) for label in column_or_1d(y).tolist()]

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, validation: Any = None, **options: Any
    ) -> Self:
        """`options` go to `Model.fit`: `patience`, `client`, …."""
        if y is None:
            raise ValueError("Estimator requires y to be passed, but the target y is None")
        is_warm = self.warm_start and hasattr(self, "model_")
        if not is_warm and hasattr(self, "model_"):
            del self.model_  # It may be of another grammar.
        model = self.model_ if is_warm else own_model(self.grammar, self._given)
        model.inference = self.inference or model.inference
        X = self._examples(X, reset=not is_warm)
        if _classifies(self):
            self._collect_classes(column_or_1d(y, warn=True))
        if validation is not None:
            options["validation"] = self._examples(validation[0]), self._annotations(validation[1]), *validation[2:]
        is_seed = isinstance(self.random_state, int)
        seed = self.random_state if is_seed else check_random_state(self.random_state).randint(2**31 - 1)
        options |= {"warm_start": is_warm, "unreachable": self.unreachable, "seed": seed, "groups": groups}
        Y, regularizer = self._annotations(y), self.regularizer or L2()
        self.model_ = model.fit(X, Y, self.criterion, self.solver, self.C, regularizer, sample_weight, **options)
        self.n_iter_ = len(model.history)
        if _classifies(self) and len(members := self._domain()) > len(self._members):
            self._members = sorted(members)  # Some that y lacks can be predicted.
            self.classes_ = np.array(self._members)
        return self

    def _domain(self) -> list[Any]:
        return self.model_.domains[self.model_.signature.outputs[0].name]

    def predict(self, X: Any) -> Any:
        """Classes; or else an array of objects, with each example's outputs."""
        check_is_fitted(self)
        predictions = self.model_.predict(self._examples(X), decision=self.decision)
        if _classifies(self):
            if UNSET in predictions:
                raise DataError(f"example {predictions.index(UNSET)} has no class: no rule sets the output")
            positions = {member: k for k, member in enumerate(self._members)}
            return self.classes_[[positions[prediction] for prediction in predictions]]
        return np.fromiter(predictions, object, len(predictions))

    def _by_class(self, X: Any, temperature: float | None) -> Any:
        check_is_fitted(self)
        members = self._domain()
        found = np.reshape(self.model_.marginals(self._examples(X), None, temperature), (-1, len(members)))
        return found[:, [members.index(member) for member in self._members]]

    @available_if(_classifies)
    def predict_proba(self, X: Any) -> Any:
        return self._by_class(X, None)

    @available_if(lambda self: _classifies(self) or _ranks(self))
    def decision_function(self, X: Any) -> Any:
        """Each class's score, or for two the difference. After ranking, each example's."""
        check_is_fitted(self)
        temperature = getattr(choose_criterion(self.criterion), "temperature", 0)
        if _ranks(self):
            return self.model_.log_partition(self._examples(X), None, temperature)
        scores = self._by_class(X, 0)
        if temperature and self.decision != "best":
            # `predict` sums over hidden choices, so these must too. The best score serves where a sum underflows.
            totals = self.model_.log_partition(self._examples(X), None, temperature)
            with np.errstate(divide="ignore"):
                scores = np.maximum(scores, temperature * np.log(self._by_class(X, temperature)) + totals[:, None])
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_marginals(self, X: Any) -> list[Any]:
        """As `Model.marginals` gives them."""
        check_is_fitted(self)
        return self.model_.marginals(self._examples(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> float:
        """1 less the loss, as a share of the greatest possible: by default, the share of cells that are right. After
        ranking, the share of pairs in the right order."""
        if _classifies(self):
            return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))
        if _ranks(self):
            queries = np.unique([0] * len(y) if groups is None else groups, return_inverse=True)[1]
            return 1 - misordered(self.decision_function(X), checked(y, "real", "y"), queries)
        predictions, batch = self.predict(X), self.model_.queries(self._examples(X), with_loss=True)
        if batch is None:
            raise ValueError("there are no examples to score")
        truth = read_annotations(as_annotations(y, len(predictions), "y"), batch.batch, lenient=True)
        judge = replace(batch, given=truth)
        losses = judge.losses_of(read_annotations(predictions.tolist(), batch.batch)), judge.run(judge.extreme_loss(1))
        loss, greatest = np.average(losses, axis=1, weights=sample_weight)
        return float(1 - loss / (greatest or 1))
