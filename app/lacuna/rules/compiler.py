"""From sqlglot's tree to a function of a `Scope`. A node that is not handled here is refused.

SQL's logic has three values. So a condition is compiled for the answer that is wanted of it, true or
false, and gives a mask of where it has that answer. Where it is NULL it has neither.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from math import isnan
from typing import Literal, NamedTuple

import numpy as np
from sqlglot import exp

from lacuna.rules import operations
from lacuna.rules.attributes import AGE
from lacuna.rules.operations import Operand, Scope, Vector, calculate
from lacuna.rules.syntax import Source, start_of
from lacuna.rules.values import DAY, KIND, MISSING, NULL, TEXT, Value, value_of
from lacuna_client.errors import Invalid

MOST_COST = 300  # about a pass over one column each
LIKE_COST = 30
MOST_PATTERN, MOST_WILDCARDS = 200, 12  # characters

Function = Callable[[Scope], Vector]
Constant = Callable[[Scope], Value]

_ORDERS: dict[type, tuple[np.ufunc, np.ufunc]] = {  # the test for true, and for false
    exp.LT: (np.less, np.greater_equal),
    exp.LTE: (np.less_equal, np.greater),
    exp.GT: (np.greater, np.less_equal),
    exp.GTE: (np.greater_equal, np.less),
}
_BINARY: dict[type, np.ufunc] = {
    exp.Add: np.add,
    exp.Sub: np.subtract,
    exp.Mul: np.multiply,
    exp.Div: np.divide,
    exp.Mod: np.fmod,
    exp.Pow: np.power,
}
_UNARY: dict[type, np.ufunc] = {
    exp.Neg: np.negative,
    exp.Abs: np.abs,
    exp.Ln: np.log,
    exp.Exp: np.exp,
    exp.Sqrt: np.sqrt,
}
_EXTREMES: dict[type, np.ufunc] = {exp.Least: np.fmin, exp.Greatest: np.fmax}  # which pass over NULLs
_CONDITIONS = (
    *(exp.And, exp.Or, exp.Not, exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ),
    *(exp.In, exp.Is, exp.Between, exp.Like, exp.ILike, *_ORDERS),
)


class Input(NamedTuple):
    """A value that is the same for every item, and is known only with the request."""

    kind: Literal["param", "item", "now"]
    name: str


class Compiler:
    """It notes what the functions that it makes will read, with where each is first named."""

    def __init__(self, source: Source, spent: int = 0) -> None:
        self.source, self.cost = source, spent
        self.columns: dict[str, int] = {}
        self.inputs: dict[Input, int] = {}

    def condition(self, node: exp.Expr, wanted: bool = True) -> Function:
        node = self._enter(node)
        match node:
            case exp.And() | exp.Or():
                parts = [self.condition(part, wanted) for part in node.flatten()]
                return joined(parts, every=isinstance(node, exp.And) == wanted)
            case exp.Not():
                return self.condition(node.this, not wanted)
            case exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
                return self._order(type(node), node.this, node.expression, wanted)
            case exp.Between() if not node.args.get("symmetric"):
                ends = ((exp.GTE, node.args["low"]), (exp.LTE, node.args["high"]))
                return joined([self._order(kind, node.this, end, wanted) for kind, end in ends], every=wanted)
            case exp.EQ() | exp.NEQ():
                return self._equals(node.this, [node.expression], isinstance(node, exp.EQ) == wanted)
            case exp.In() if not (node.args.get("query") or node.args.get("unnest")):
                field = node.args.get("field")
                return self._equals(node.this, [field] if field else node.expressions, wanted)
            case exp.NullSafeEQ() | exp.NullSafeNEQ():
                nulls = joined([self._is_null(node.this), self._is_null(node.expression)], every=True)
                same = joined([self._equals(node.this, [node.expression], True), nulls], every=False)
                return same if isinstance(node, exp.NullSafeEQ) == wanted else _negated(same)
            case exp.Is(expression=exp.Null() | exp.Boolean() as answer):
                null = isinstance(answer, exp.Null)
                holds = self._is_null(node.this) if null else self.condition(node.this, answer.this)
                return holds if wanted != bool(node.args.get("negate")) else _negated(holds)
            case exp.Like() | exp.ILike():
                return self._like(node, wanted != bool(node.args.get("negate")))
        if isinstance(node, _CONDITIONS):
            raise self._error(node, "a rule cannot do this.")
        number = self.number(node)
        return (lambda scope: np.abs(number(scope)) > 0) if wanted else (lambda scope: number(scope) == 0)

    def number(self, node: exp.Expr) -> Function:
        node = self._enter(node)
        if constant := self._constant(node):
            return self._constant_number(node, constant)
        if isinstance(node, exp.Column):
            name = self._column(node)
            if name != AGE:
                return lambda scope: scope.take(scope.attributes[name].numbers)
            now = self._input(Input("now", ""), node)
            return lambda scope: age(scope.take(scope.attributes[AGE].numbers), now(scope).number)
        if binary := _BINARY.get(type(node)):
            left, right = self.number(node.this), self.number(node.expression)
            return lambda scope: calculate(binary, left(scope), right(scope))
        if unary := _UNARY.get(type(node)):
            only = self.number(node.this)
            return lambda scope: calculate(unary, only(scope))
        if extreme := _EXTREMES.get(type(node)):
            parts = [self.number(part) for part in (node.this, *node.expressions)]
            return lambda scope: reduce(extreme, [part(scope) for part in parts])
        if isinstance(node, exp.Case | exp.Coalesce):
            return self.choice(node, self.number)
        if isinstance(node, _CONDITIONS):
            true, false = self.condition(node), self.condition(node, False)
            return lambda scope: np.where(true(scope), 1.0, np.where(false(scope), 0.0, np.nan))
        raise self._error(node, "a rule cannot do this.")

    def choice(
        self,
        node: exp.Case | exp.Coalesce,
        branch: Callable[[exp.Expr], Function],
        where: Callable[[Vector, Vector, Vector], Vector] = np.where,
    ) -> Function:
        """For each item, the first branch whose test it passes."""
        if isinstance(node, exp.Coalesce):
            *branches, last = node.this, *node.expressions
            tests = [_negated(self._is_null(part)) for part in branches]
        else:
            whens, last = node.args["ifs"], node.args.get("default") or exp.Null()
            branches = [when.args["true"] for when in whens]
            tests = [
                self._equals(node.this, [when.this], True) if node.this else self.condition(when.this)
                for when in whens
            ]
        cases, otherwise = list(zip(tests, map(branch, branches), strict=True)), branch(last)

        def choose(scope: Scope) -> Vector:
            chosen = otherwise(scope)
            for test, then in reversed(cases):
                chosen = where(test(scope), then(scope), chosen)
            return chosen

        return choose

    def _operand(self, node: exp.Expr) -> Callable[[Scope], Operand]:
        """A value that may be text or a list, where `number` would see only its number."""
        node = self._enter(node)
        if constant := self._constant(node):
            return lambda scope: Operand(np.float64(constant(scope).number), np.uint64(constant(scope).key))
        if isinstance(node, exp.Column) and (name := self._column(node)) != AGE:

            def read(scope: Scope) -> Operand:
                column = scope.attributes[name]
                lists = column if column.has_lists else None
                return Operand(scope.take(column.numbers), scope.take(column.keys), lists)

            return read
        if isinstance(node, exp.Case | exp.Coalesce):
            numbers = self.choice(node, lambda part: _field(self._operand(part), "numbers"))
            keys = self.choice(node, lambda part: _field(self._operand(part), "keys"))
            return lambda scope: Operand(numbers(scope), keys(scope))
        number = self.number(node)
        return lambda scope: Operand.computed(number(scope))

    def _order(self, kind: type[exp.Expr], left: exp.Expr, right: exp.Expr, wanted: bool) -> Function:
        test, first, second = _ORDERS[kind][not wanted], self.number(left), self.number(right)
        return lambda scope: test(first(scope), second(scope))

    def _equals(self, left: exp.Expr, options: Sequence[exp.Expr], wanted: bool) -> Function:
        """`left IN options`, of which `=` is the case of one option."""
        if len(options) == 1 and self._constant(left) and not self._constant(options[0]):
            left, options = options[0], [left]
        if len(options) == 1 and (first := self._constant(left)) and (second := self._constant(options[0])):
            return lambda scope: operations.constants_equal(first(scope), second(scope), wanted)
        subject = self._operand(left)
        constants = [constant for option in options if (constant := self._constant(option))]
        others = [self._operand(option) for option in options if not self._constant(option)]
        self._spend(left, 5 * len(others) + min(len(constants), 10))

        def test(scope: Scope) -> Vector:
            operand, values = subject(scope), [constant(scope) for constant in constants]
            found, operands = operations.among(scope, operand, values), [other(scope) for other in others]
            for other in operands:
                found = found | operations.equal(scope, operand, other)
            if wanted:
                return found
            if MISSING in values:
                return np.False_
            known = [operations.comparable(operand, other) for other in operands]
            return reduce(operator.and_, known, (operand.keys != NULL) > found)

        return test

    def _is_null(self, node: exp.Expr) -> Function:
        operand = self._operand(node)
        return lambda scope: operand(scope).keys == NULL

    def _like(self, node: exp.Like | exp.ILike, wanted: bool) -> Function:
        self._spend(node, LIKE_COST)
        left, constant = node.this.unnest(), self._constant(node.expression)
        if not (constant and isinstance(left, exp.Column)) or self._constant(left) or left.name == AGE:
            raise self._error(
                node, "LIKE takes an attribute on its left, and a text or parameter on its right."
            )
        name, any_case = self._column(left), isinstance(node, exp.ILike)

        def test(scope: Scope) -> Vector:
            pattern, column = constant(scope), scope.attributes[name]
            if pattern.key == NULL:
                return np.False_
            if pattern.key & KIND != TEXT or len(pattern.text) > MOST_PATTERN:
                raise self._error(
                    node.expression, f"a pattern is a text of at most {MOST_PATTERN} characters."
                )
            if sum(map(pattern.text.count, "%_")) > MOST_WILDCARDS:
                raise self._error(node.expression, f"a pattern may have {MOST_WILDCARDS} of % and _.")
            found = scope.marked(column.matching(operations.like_pattern(pattern.text, any_case), scope.rows))
            return found if wanted else (scope.take(column.keys) != NULL) > found

        return test

    def _constant(self, node: exp.Expr) -> Constant | None:
        """None if the node's value may differ between items, or takes calculating."""
        match node := node.unnest():
            case exp.Literal() | exp.Boolean() | exp.Null() | exp.Neg(this=exp.Literal(is_string=False)):
                value = value_of(self._literal(node))
                return lambda _: value
            case exp.Column(parts=[first, *rest]) if rest and first.name in (":", "item"):
                name = ".".join(part.name for part in rest)
                return self._input(Input("param" if first.name == ":" else "item", name), node)
            case exp.CurrentDate(this=None) | exp.CurrentTimestamp(this=None):
                now, whole = self._input(Input("now", ""), node), isinstance(node, exp.CurrentDate)
                return lambda scope: value_of(now(scope).number // DAY if whole else now(scope).number / DAY)
        return None

    def _literal(self, node: exp.Expr) -> object:
        if isinstance(node, exp.Boolean | exp.Null) or node.is_string:
            return node.to_py()
        spelling = node.sql(comments=False)
        try:
            return int(spelling) if node.is_int else float(spelling)
        except ValueError:
            raise self._error(node, "this is not a number.") from None

    def _constant_number(self, node: exp.Expr, constant: Constant) -> Function:
        """An item's mistyped value is NULL, but that of the rule's author or sender is an error."""
        strict = not (isinstance(node, exp.Column) and node.parts[0].name == "item")

        def number(scope: Scope) -> Vector:
            value = constant(scope)
            if strict and isnan(value.number) and value.key != NULL:
                given = repr(value.text[:40]) if value.key & KIND == TEXT else "a list"
                raise self._error(node, f"a number or a date is needed here, not {given}.")
            return np.float64(value.number)

        return number

    def _input(self, wanted: Input, node: exp.Expr) -> Constant:
        self.inputs.setdefault(wanted, start_of(node))
        place = list(self.inputs).index(wanted)
        return lambda scope: scope.inputs[place]

    def _column(self, node: exp.Column) -> str:
        name = ".".join(part.name for part in node.parts)
        self.columns.setdefault(name, start_of(node))
        return name

    def _enter(self, node: exp.Expr) -> exp.Expr:
        self._spend(node, 1)
        return node.unnest()

    def _spend(self, node: exp.Expr, cost: int) -> None:
        self.cost += cost
        if self.cost > MOST_COST:
            raise self._error(node, f"an expression may cost {MOST_COST} steps, and this one costs more.")

    def _error(self, node: exp.Expr, problem: str) -> Invalid:
        return self.source.error(start_of(node), problem)


def age(first_seen: Vector, now: float) -> Vector:
    return np.maximum(now - first_seen, 0) / DAY


def joined(parts: Sequence[Function], every: bool) -> Function:
    join = operator.and_ if every else operator.or_
    return lambda scope: reduce(join, [part(scope) for part in parts])


def _negated(function: Function) -> Function:
    return lambda scope: ~function(scope)


def _field(operand: Callable[[Scope], Operand], name: str) -> Function:
    return lambda scope: getattr(operand(scope), name)
