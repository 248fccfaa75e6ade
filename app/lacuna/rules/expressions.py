"""Filters and boosts, each compiled once into terms whose results can be kept apart."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sqlglot import exp

from lacuna.rules.compiler import Compiler, Function, Input, joined
from lacuna.rules.operations import Vector
from lacuna.rules.syntax import Source, start_of

STRONGEST = 1e9  # a boost's factor is kept between this and its inverse, so a zero sinks an item


@dataclass(frozen=True, eq=False, slots=True)
class Term:
    source: Source
    function: Function
    dtype: type[np.generic]
    columns: tuple[str, ...]
    inputs: dict[Input, int]  # each with its place in the text
    names: dict[str, int]  # of the columns, and of the subject's attributes


@lru_cache(512)
def compile_filter(text: str) -> tuple[Term, ...]:
    """Masks that must all hold: one for the conditions that take no input, and one for each other."""
    source = Source("filter", text)
    tree = source.parse().unnest()
    fixed, conditions, terms, spent = Compiler(source), list[Function](), list[Term](), 0
    for part in tree.flatten() if isinstance(tree, exp.And) else [tree]:
        compiler = Compiler(source, spent)
        condition, spent = compiler.condition(part), compiler.cost
        if compiler.inputs:
            terms.append(_term(compiler, condition, np.bool_))
        else:
            conditions.append(condition)
            fixed.columns = compiler.columns | fixed.columns
    return (_term(fixed, joined(conditions, every=True), np.bool_), *terms) if conditions else tuple(terms)


@lru_cache(512)
def compile_boost(text: str) -> Term:
    """The logarithm of the factor."""
    compiler = Compiler(source := Source("boost", text))

    def log_odds(node: exp.Expr) -> Function:
        node = node.unnest()
        if isinstance(node, exp.Case):  # most branches are constants, which take one logarithm
            return compiler.choice(node, log_odds, _where_finite)
        factor = compiler.number(node)
        if not (node.is_number and isinstance(node.this, str | exp.Literal)):
            return lambda scope: _logarithm(factor(scope))
        if not isinstance(node, exp.Literal) or not (constant := float(node.name)):
            raise source.error(start_of(node), "a boost is a factor above 0. A filter leaves items out.")
        logarithm = _logarithm(constant)
        return lambda _: logarithm

    return _term(compiler, log_odds(source.parse()), np.float32)


def _logarithm(factors: Vector) -> Vector:
    logarithms = np.log(np.minimum(np.maximum(factors, 1 / STRONGEST), STRONGEST), dtype=np.float32)
    return np.fmax(logarithms, 0) + np.fmin(logarithms, 0)  # which is 0 for NULL


def _where_finite(test: Vector, yes: Vector, no: Vector) -> Vector:
    """`np.where`, without the branch on each item that makes it several times as slow."""
    return test * yes + ~test * no


def _term(compiler: Compiler, function: Function, dtype: type[np.generic]) -> Term:
    of_subject = {name: start for (kind, name), start in compiler.inputs.items() if kind == "item"}
    columns, names = tuple(compiler.columns), of_subject | compiler.columns
    return Term(compiler.source, function, dtype, columns, compiler.inputs, names)
