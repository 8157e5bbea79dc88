"""A grammar's weights as parameters, and its criteria as functions that autograd can go through."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
import torch
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.parameter import UninitializedParameter, is_lazy

from andor.adapters import Grammar, own_model
from andor.compiling import differentiable_copy
from andor.torch.tensors import Source, Tensors, as_array
from andor_runtime.choices import choose_criterion
from andor_runtime.data.annotations import as_annotations, read_annotations
from andor_runtime.data.arrays import checked
from andor_runtime.data.weights import WeightStore
from andor_runtime.differentiable import Differentiable, Gradients
from andor_runtime.errors import DataError
from andor_runtime.inference.options import Inference
from andor_runtime.inference.queries import Queries
from andor_runtime.learning.criteria import Criterion
from andor_runtime.learning.ranking import Ranking
from andor_runtime.model import Model

_SPREAD = 0.1  # Of the starting weights. Equal ones would leave hidden states alike for ever.


def _load(store: WeightStore, weights: Sequence[torch.Tensor]) -> None:
    for weight, tensor in zip(store.bindings.signature.weights, weights, strict=True):
        values, slots = as_array(tensor), store.slots(weight.name)
        if values.size != len(slots) or not np.maximum.reduce(values, None, initial=0) < inf:
            checked(values, "real", f"weight `{weight.name}`")
            raise DataError(f"weight `{weight.name}`: expected {len(slots)} entries, not the shape {values.shape}")
        store.values[slots] = values.ravel()


class _Inference(torch.autograd.Function):
    """The forward pass finds the gradients too, as if the values were to be summed. Only if they turn out to be
    weighted unequally must inference run again."""

    @staticmethod
    def forward(context: Any, it: Differentiable, sources: list[Source], *tensors: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(*tensors)
        context.it, context.sources = it, sources
        context.summed = it.gradients(np.ones(it.queries.batch.count), {source.name for source in sources})
        return torch.from_numpy(context.summed.values.copy())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        it, sources, factors = context.it, context.sources, upstream.numpy(force=True)
        store, weights = it.queries.engine.store, context.saved_tensors[len(sources) :]
        summed: Gradients = context.summed
        gradient, is_even = summed.weights * factors[0], len(set(factors.tolist())) == 1
        if not is_even and any(weight.requires_grad for weight in weights):
            _load(store, weights)
            gradient = it.gradients(factors).weights
        columns = {column.data.name: column for column in it.queries.batch.columns}
        slopes = {
            name: own * (factors[0] if is_even else np.repeat(factors, np.diff(columns[name].starts)))
            for name, own in summed.inputs.items()
        }
        by_input = [s.gradient(columns[s.name], slopes[s.name]) if s.name in slopes else None for s in sources]
        by_weight = [
            torch.from_numpy(gradient[store.slots(weight.name)].reshape(tensor.shape)).to(tensor)
            for weight, tensor in zip(store.bindings.signature.weights, weights, strict=True)
        ]
        return None, None, *by_input, *by_weight


class Layer(LazyModuleMixin, torch.nn.Module):
    """`grammar` and `given` are as for `andor.compile` or `compile_text`; or `grammar` is a `Model`, whose weights are
    copied if it has been fitted or any differ from their `init`.

    Each weight is a parameter of that name. One whose shape is not known yet gets it from the first batch.

    `X` is a tensor for the whole batch, a list with a tensor or a dict for each example, or a dict of batches. With
    `lengths`, the batches of `X` and `Y` are padded arrays. Inference runs on the CPU, in double precision.
    """

    def __init__(self, grammar: Grammar, /, **given: Any) -> None:
        super().__init__()
        self._model = model = differentiable_copy(own_model(grammar, given))
        state = model.state
        is_assigned = any(state.is_set_by_hand(state.weights[name], block) for name, block in state.blocks().items())
        self._is_new = not (model.history or is_assigned)
        if missing := [name for name in state.bindings.vocabularies if name not in state.bindings.members]:
            raise DataError(
                f"a layer's vocabulary cannot grow; pass `{missing[0]}=[…]`, or a model that has been fitted"
            )
        self._attributes = {name: name + "_" * hasattr(self, name) for name in model.weights}
        for weight in model.signature.weights:
            parameter = UninitializedParameter(not weight.fixed, dtype=torch.float64)
            self.register_parameter(self._attributes[weight.name], parameter)
        if not model.state.bindings.lack:
            self._materialise()

    def initialize_parameters(self, *args: Any, **options: Any) -> None:
        """PyTorch calls this before the first batch."""
        if self.has_uninitialized_params():
            self._read(args[0] if args else options["X"], None, options.get("lengths"))

    def _materialise(self) -> None:
        for weight, parameter in zip(self._model.signature.weights, self.weights.values(), strict=True):
            if is_lazy(parameter):
                values = torch.tensor(np.array(self._model.state.block(weight.name).values))
                if self._is_new and not weight.fixed and not weight.init:
                    values.uniform_(-_SPREAD, _SPREAD).clamp_(weight.min, weight.max)
                parameter.materialize(values.shape)
                parameter.data.copy_(values)

    @property
    def weights(self) -> dict[str, torch.Tensor]:
        """The parameters, by the grammar's names. A fitted model's weight with `unseen` has just its seen entries."""
        return {name: getattr(self, attribute) for name, attribute in self._attributes.items()}

    @property
    def inference(self) -> Inference:
        return self._model.inference

    @inference.setter
    def inference(self, inference: Inference) -> None:
        self._model.inference = inference

    def extra_repr(self) -> str:
        return self._model.signature.rules[0].name

    def _synchronised(self) -> Model:
        """The inner model, at the present weights. An optimiser knows nothing of their bounds, so they are put back
        within them here."""
        model, weights = self._model, self.weights
        self._bind()
        store = model.state.engine.store
        if any(map(is_lazy, weights.values())):
            self._materialise()
        for weight in model.signature.weights:
            if weight.min > -inf or weight.max < inf:
                tensor = weights[weight.name].data
                tensor.copy_(tensor.clamp(weight.min, weight.max).where(tensor > -inf, tensor))
        _load(store, list(weights.values()))
        return model

    def _bind(self) -> None:
        """Parameters that a `state_dict` has filled tell the sizes in their shapes."""
        if self._model.state.bindings.lack:
            self._model.weights.update({name: as_array(it) for name, it in self.weights.items() if not is_lazy(it)})

    def _read(self, X: Any, Y: Any, lengths: Any, with_loss: bool = False) -> tuple[Queries | None, Tensors]:
        self._bind()
        tensors = Tensors(self._model.signature, lengths)
        queries = self._model.queries(tensors.inputs(X), with_loss=with_loss)
        if queries is None:
            return None, tensors
        self._synchronised()
        if Y is not None:
            annotations = as_annotations(tensors.annotations(Y, queries.batch), queries.batch.count, "Y")
            queries = replace(queries, given=read_annotations(annotations, queries.batch))
        return queries, tensors

    def _values(self, it: Differentiable | None, tensors: Tensors) -> torch.Tensor:
        weights = list(self.weights.values())
        inputs = [*(source.tensor for source in tensors.sources), *weights]
        if it is None:
            values = torch.zeros(0, dtype=torch.float64, requires_grad=torch.is_grad_enabled())
        elif torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
            values = self._model.reported(it.queries, _Inference.apply(it, tensors.sources, *inputs))
        else:
            values = self._model.reported(it.queries, torch.from_numpy(it.values()))
        like = next((tensor for tensor in (tensors.like, *weights) if tensor is not None), values)
        return values.to(like.device, torch.promote_types(like.dtype, torch.float32))

    def forward(
        self,
        X: Any,
        Y: Any,
        criterion: str | Criterion | Ranking = "likelihood",
        *,
        lengths: Any = None,
        groups: Any = None,
    ) -> torch.Tensor:
        """Each example's L, with no regulariser. To rank, its share of the mean over pairs, as their better member."""
        chosen = choose_criterion(criterion)
        if isinstance(chosen, Ranking):
            scores = self.log_partition(X, temperature=chosen.temperature, lengths=lengths)
            return _pairwise(scores, Y, chosen.groups if groups is None else groups)
        if not isinstance(chosen, Criterion):
            raise TypeError("a layer takes andor's own criteria; build another from `log_partition`")
        if Y is None:
            raise DataError("Y must have an annotation for each example")
        queries, tensors = self._read(X, Y, lengths, with_loss=bool(chosen.loss_scale))
        return self._values(Differentiable.criterion(queries, chosen) if queries else None, tensors)

    def log_partition(
        self, X: Any, given: Any = None, temperature: float | None = None, *, lengths: Any = None
    ) -> torch.Tensor:
        """As for a `Model`. Its gradient by a table of scores is their marginals."""
        temperature, (queries, tensors) = self._model.temperature_or(temperature), self._read(X, given, lengths)
        return self._values(Differentiable.soft_maximum(queries, temperature) if queries else None, tensors)

    def predict(self, X: Any, given: Any = None, *, lengths: Any = None) -> list[Any]:
        """The outputs of each example's best derivation, as for a `Model`."""
        queries, _ = self._read(X, given, lengths)
        return self._model.reported(queries, queries.predict(None)) if queries else []

    def marginals(
        self, X: Any, given: Any = None, temperature: float | None = None, *, lengths: Any = None
    ) -> list[Any]:
        """As for a `Model`: arrays, with no gradient."""
        temperature, (queries, _) = self._model.temperature_or(temperature), self._read(X, given, lengths)
        return self._model.reported(queries, queries.marginals(temperature)) if queries else []

    def to_model(self) -> Model:
        """A model with the present weights, which has every other query, and needs no PyTorch."""
        return self._synchronised().copy()


def _pairwise(scores: torch.Tensor, ranks: Any, groups: Any) -> torch.Tensor:
    levels = checked(as_annotations(as_array(ranks), len(scores), "Y"), "real", "Y")
    queries = np.array([0] * len(scores) if groups is None else as_annotations(as_array(groups), len(scores), "groups"))
    is_pair = torch.from_numpy((levels[:, None] > levels) & (queries[:, None] == queries)).to(scores.device)
    return (1 - scores[:, None] + scores).relu().where(is_pair, 0).sum(1) / is_pair.sum().clamp(min=1)
