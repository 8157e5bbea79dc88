"""`model.weights` and `model.domains`: a model's state by name, to read and to assign."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from itertools import product
from math import prod
from typing import Any

import numpy as np

from andor_runtime.data.arrays import checked
from andor_runtime.data.bindings import Bindings, as_member, hint, solve_sizes
from andor_runtime.data.weights import Block, axes_of, background, sparse_block
from andor_runtime.errors import DataError
from andor_runtime.signature import Weight
from andor_runtime.state import State


class Entries(MutableMapping[Any, float]):
    """The seen entries of a weight, by index: a tuple of members and values, or for one axis the bare one.
    `numpy.asarray` gives the whole array."""

    def __init__(
        self,
        weight: Weight,
        bindings: Bindings,
        block: Block,
        save: Callable[[Mapping[Any, float]], None] | None = None,
    ) -> None:
        self._weight, self._bindings, self._block, self._save = weight, bindings, block, save
        self._axes = axes_of(weight, bindings)

    def _position(self, key: Any) -> int:
        flat, seen = _flat_position(key, self._weight, self._bindings, self._axes), self._block.seen
        at = flat if seen is None or flat is None else int(np.searchsorted(seen, flat))
        if at is None or (seen is not None and (at == len(seen) or seen[at] != flat)):
            raise KeyError(key)
        return at

    def __getitem__(self, key: Any) -> float:
        return float(self._block.values.flat[self._position(key)])

    def _change(self, entries: Mapping[Any, float]) -> None:
        if self._save is None:
            raise TypeError("these entries cannot be changed")
        self.__dict__ |= self._save(entries).__dict__

    def __setitem__(self, key: Any, value: float) -> None:
        self._change({**dict(self.items()), key: value})

    def __delitem__(self, key: Any) -> None:
        self._position(key)
        self._change({other: value for other, value in self.items() if other != key})

    def __iter__(self) -> Iterator[Any]:
        block = self._block
        if block.seen is None or not block.shape:
            keys: Iterator[tuple[Any, ...]] = product(*self._axes) if len(self) else iter(())
        else:
            at = np.unravel_index(block.seen, block.shape) if len(self) else [block.seen] * len(block.shape)
            keys = zip(
                *(map(axis.__getitem__, k.tolist()) for axis, k in zip(self._axes, at, strict=True)),
                strict=True,
            )
        return (key[0] for key in keys) if len(self._axes) == 1 else keys

    def items(self) -> Any:
        return dict(zip(self, self._block.values.ravel().tolist(), strict=True)).items()

    def values(self) -> Any:
        return self._block.values.ravel().tolist()

    def __len__(self) -> int:
        return self._block.values.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._block.dense(background(self._weight) if self._save else 0), dtype)

    def __repr__(self) -> str:
        return f"<{len(self):,} of the {prod(self._block.shape):,} entries of `{self._weight.name}`>"


def _flat_position(key: Any, weight: Weight, bindings: Bindings, axes: list[Any]) -> int | None:
    index = key if isinstance(key, tuple) else (key,)
    if len(index) != len(axes):
        return None
    flat = 0
    for part, axis, domain in zip(map(as_member, index), axes, [*weight.domains, weight.features], strict=False):
        if part not in (bindings.positions(domain) if domain else axis if isinstance(part, int) else ()):
            return None
        flat = flat * len(axis) + (bindings.positions(domain)[part] if domain else axis.index(part))
    return flat


def shown(weight: Weight, bindings: Bindings, block: Block, save: Any = None) -> Any:
    return Entries(weight, bindings, block, save) if weight.unseen else block.values


class Weights(MutableMapping[str, Any]):
    """An array is a view: writing to it changes the model."""

    def __init__(self, state: State) -> None:
        self._state = state

    def _weight(self, name: str) -> Weight:
        if name not in self._state.weights:
            raise KeyError(f"the grammar has no weight {name!r}{hint(name, self)}")
        return self._state.weights[name]

    def __getitem__(self, name: str) -> Any:
        def save(entries: Mapping[Any, float]) -> Any:
            self[name] = entries
            return self[name]

        weight = self._weight(name)
        block = self._state.block(name)
        return shown(weight, self._state.bindings, block, save)

    def __setitem__(self, name: str, value: Any) -> None:
        weight = self._weight(name)
        bindings, block = (
            self._from_mapping(weight, value) if isinstance(value, Mapping) else self._from_array(weight, value)
        )
        self._state.rebind(bindings, {name: block})

    def _axes(self, weight: Weight, bindings: Bindings) -> list[Any]:
        try:
            return axes_of(weight, bindings)
        except KeyError as size:
            raise DataError(f"weight `{weight.name}`: its shape depends on {size}, which is not known yet") from None

    def _from_array(self, weight: Weight, value: Any) -> tuple[Bindings, Block]:
        array, bindings = checked(value, "real", f"weight `{weight.name}`"), self._state.bindings
        ndim = len(weight.order) + bool(weight.features)
        if array.ndim == ndim:
            sizes = dict(bindings.sizes)
            solve_sizes(weight.binds, array.shape, sizes)
            bindings = bindings.with_sizes(sizes)
            if weight.features and weight.features not in bindings.members:  # The columns of a sparse matrix.
                bindings = bindings.with_members(weight.features, list(range(array.shape[-1])))
        elif array.ndim:
            raise DataError(f"weight `{weight.name}`: expected {ndim} axes, but its shape is {array.shape}")
        shape = tuple(map(len, self._axes(weight, bindings)))
        if array.ndim and array.shape != shape:
            raise DataError(f"weight `{weight.name}`: expected shape {shape}, not {array.shape}")
        return bindings, Block(shape, np.broadcast_to(array, shape).copy())

    def _from_mapping(self, weight: Weight, entries: Mapping[Any, float]) -> tuple[Bindings, Block]:
        bindings, place, keys = self._state.bindings, f"weight `{weight.name}`", list(entries)
        if weight.features:
            known = bindings.positions(weight.features)
            names = dict.fromkeys(as_member(key[-1] if isinstance(key, tuple) and key else key) for key in keys)
            if new := [name for name in names if name not in known and name is not None]:
                bindings = bindings.with_members(weight.features, [*bindings.members_of(weight.features), *new])
        axes = self._axes(weight, bindings)
        positions = [_flat_position(key, weight, bindings, axes) for key in keys]
        if None in positions:
            raise DataError(f"{place} has no entry {keys[positions.index(None)]!r}")
        values = checked(list(entries.values()), "real", place)
        block = sparse_block(tuple(map(len, axes)), np.array(positions, np.intp), values)
        return bindings, block if weight.unseen else Block(block.shape, block.dense(0))

    def __delitem__(self, name: str) -> None:
        raise TypeError("a weight cannot be removed")

    def __contains__(self, name: object) -> bool:
        return name in self._state.weights

    def __iter__(self) -> Iterator[str]:
        return iter(self._state.weights)

    def __len__(self) -> int:
        return len(self._state.weights)

    def __repr__(self) -> str:
        return f"<weights {', '.join(self)}>"


class Domains(MutableMapping[str, list[Any]]):
    """The members of each domain and vocabulary that has them so far. An output's name gives its domain."""

    def __init__(self, state: State) -> None:
        self._state = state

    def _names(self) -> list[str]:
        return [domain.name for domain in self._state.module.signature.domains] + self._state.bindings.vocabularies

    def __getitem__(self, name: str) -> list[Any]:
        bindings = self._state.bindings
        output = next((output for output in bindings.signature.outputs if output.name == name), None)
        if output is None and name not in (*self._names(), "bool"):
            raise KeyError(f"the grammar has no domain {name!r}{hint(name, self._names())}")
        try:
            if output is None:
                return list(bindings.members_of(name))
            # The cells' axes may depend on the example, and are not needed.
            box = bindings.signature.arrays[output.array].box(_Lenient(bindings.sizes))[output.ndim :]
            if any(isinstance(side, float) for span in box for side in span):
                raise DataError(f"the domain of `{name}` depends on the example")
            fields = bindings.axes(box, output.domains[output.ndim :])
        except DataError as error:
            raise KeyError(str(error)) from None
        return list(product(*fields) if output.record else fields[0])

    def __setitem__(self, name: str, members: Any) -> None:
        bindings = self._state.bindings
        assignable = bindings.open_domains + bindings.vocabularies
        if name not in assignable:
            raise DataError(f"{name!r} is neither an open domain nor a features input{hint(name, assignable)}")
        self._state.rebind(bindings.assign(name, members))

    def __delitem__(self, name: str) -> None:
        raise TypeError("a domain cannot be removed")

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names() if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<domains {', '.join(self)}>"


class _Lenient(dict[str, Any]):
    def __missing__(self, name: str) -> float:
        return float("nan")
