"""Rules applied to a catalogue. Results are kept, and only the rows that change are worked out again."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

from lacuna.models.arrays import Floats, Mask, Numbers
from lacuna.rules.attributes import AGE, Attributes
from lacuna.rules.compiler import Input, age
from lacuna.rules.expressions import Term, compile_boost, compile_filter
from lacuna.rules.kept import MOST_RESULTS, Kept
from lacuna.rules.operations import Scope
from lacuna.rules.values import KIND, LIST, NULL, Value, value_of
from lacuna_client.errors import Invalid

TICK_SECONDS = 60  # the clock's step, so that a result that depends on it can be kept
_FEW, _FEW_LISTS = 32, 512  # where under one item in so many is in question, those alone are evaluated


class Rule(NamedTuple):
    """An expression, with the values of its `:names`."""

    text: str
    params: Mapping[str, Any]
    saved: bool = False  # it was checked then, and goes on working if its attribute has since gone


@dataclass(slots=True)
class _Result:
    values: NDArray[Any]
    revision: int
    generation: int
    shown: list[int]  # how much of each column's log


class Deferred:
    """A result for inputs that may never come again. Only the items that are asked about are evaluated."""

    def __init__(self, run: Callable[[Numbers | None], NDArray[Any]], few: int) -> None:
        self._run, self._few = run, few

    @cached_property
    def of_all(self) -> NDArray[Any]:
        self._few = 0
        return self._run(None)

    def __getitem__(self, numbers: Numbers) -> NDArray[Any]:
        return self._run(numbers) if len(numbers) < self._few else self.of_all[numbers]


class Evaluator:
    """Answers are shared, so callers must not write to them, and the attributes' next change may.

    `subject` is the number of the item that the list is about, and `now` is in epoch seconds.
    """

    def __init__(self, attributes: Attributes) -> None:
        self.attributes = attributes
        self._results = Kept[_Result]()
        self._asked: set[int] = set()

    def masks(
        self, rule: Rule, subject: int | None = None, now: float | None = None
    ) -> list[Mask | Deferred]:
        """The filter is true where all of these are."""
        return [self._evaluate(term, rule, subject, now) for term in compile_filter(rule.text)]

    def log_odds(self, rule: Rule, subject: int | None = None, now: float | None = None) -> Floats | Deferred:
        """What the boost adds to an item's log-odds. It is always finite."""
        return self._evaluate(compile_boost(rule.text), rule, subject, now)

    def groups(self, name: str, numbers: Numbers) -> list[tuple[int, ...]]:
        """For each item, a code for each of its values: none if it has none, and several for a list."""
        column = self.attributes[name]
        keys = column.keys[numbers].tolist()
        groups: list[tuple[int, ...]] = [(key | KIND,) if key != NULL else () for key in keys]
        if column.has_lists:
            for place, key in enumerate(keys):
                if key == LIST:
                    groups[place] = tuple({m.key | KIND for m in column[numbers.item(place)].members})
        return groups

    def in_groups(self, name: str, codes: list[int]) -> Mask:
        """The items that have any of these codes."""
        cells = self.attributes[name].cells(None)
        found = np.isin(cells.keys | KIND, np.array(codes, np.uint64))
        return Scope(self.attributes, (), None).marked(cells.rows[found])

    def check_groups(self, name: str) -> None:
        if name == AGE or name not in self.attributes:
            raise Invalid(f"max_per: {self._unknown(name)}")

    def check(self, term: Term, params: Mapping[str, Any]) -> None:
        """Raise what evaluating would, but for inputs that a later request may bring."""
        self._check_names(term)
        inputs = tuple(value_of(params.get(name) if kind == "param" else None) for kind, name in term.inputs)
        term.function(Scope(self.attributes, inputs, np.empty(0, np.int32)))

    def _evaluate(
        self, term: Term, rule: Rule, subject: int | None, now: float | None
    ) -> NDArray[Any] | Deferred:
        if not rule.saved:
            self._check_names(term)
        inputs = tuple([self._input(term, wanted, rule.params, subject, now) for wanted in term.inputs])
        key, attributes = (term, inputs), self.attributes
        result = self._results.get(key)
        if result and (result.revision == attributes.revision or self._patch(term, inputs, result)):
            return result.values
        if inputs and self._is_new(key):
            lists = any(attributes[name].has_lists for name in term.columns)
            return Deferred(
                partial(self._run, term, inputs), attributes.size // (_FEW_LISTS if lists else _FEW)
            )
        stamps = attributes.revision, attributes.generation, self._log_lengths(term)
        result = _Result(self._run(term, inputs, None), *stamps)
        self._results.put(key, result, result.values.nbytes)
        return result.values

    def _run(self, term: Term, inputs: tuple[Value, ...], numbers: Numbers | None) -> NDArray[Any]:
        values = term.function(Scope(self.attributes, inputs, numbers))
        if isinstance(values, np.ndarray) and values.ndim:
            return values
        return np.full(self.attributes.size if numbers is None else len(numbers), values, term.dtype)

    def _patch(self, term: Term, inputs: tuple[Value, ...], result: _Result) -> bool:
        """Bring a result up to date, unless it is quicker to start again."""
        attributes, changed = self.attributes, list[int]()
        if result.generation != attributes.generation:
            return False
        for name, shown in zip(term.columns, result.shown, strict=True):
            changed += attributes[name].log[shown:]
        if (len(changed) - 1) * _FEW > attributes.size:
            return False
        if changed:
            numbers = np.array(changed, np.int32)
            result.values[numbers], result.shown = self._run(term, inputs, numbers), self._log_lengths(term)
        result.revision = attributes.revision
        return True

    def _log_lengths(self, term: Term) -> list[int]:
        return [len(self.attributes[name].log) for name in term.columns]

    def _is_new(self, key: tuple[Term, tuple[Value, ...]]) -> bool:
        """Inputs that never come again, such as a slider's price, must not push out those that do."""
        if len(self._asked) > 4 * MOST_RESULTS:
            self._asked.clear()
        count = len(self._asked)
        self._asked.add(hash(key))
        return len(self._asked) > count

    def _input(
        self, term: Term, wanted: Input, params: Mapping[str, Any], subject: int | None, now: float | None
    ) -> Value:
        kind, name = wanted
        if kind == "param":
            if name not in params:
                raise term.source.error(term.inputs[wanted], f"params has no value for :{name}.")
            return value_of(params[name])
        if kind == "now":
            return value_of(_tick(now))
        if subject is None:
            raise term.source.error(term.inputs[wanted], "this list is not about an item.")
        value = self.attributes[name][subject]
        return value_of(float(age(value.number, _tick(now)))) if name == AGE else value

    def _check_names(self, term: Term) -> None:
        for name, start in term.names.items():
            if name not in self.attributes:
                quoted = term.source.text[start] == '"'
                hint = " Text goes in single quotes." if quoted else ""
                raise term.source.error(start, self._unknown(name) + hint)

    def _unknown(self, name: str) -> str:
        names = sorted(self.attributes.names() - {name})
        nearest = process.extractOne(name, names, scorer=fuzz.ratio, processor=str.casefold, score_cutoff=50)
        guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
        return f"no item has the attribute {name!r}.{guess}"


def _tick(now: float | None) -> float:
    return (time.time() if now is None else now) // TICK_SECONDS * TICK_SECONDS
