"""Filters and boosts, each compiled once into terms whose results can be kept apart."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from sqlglot import exp

from lacuna.rules.compiler import Compiler, Function, Input, joined
from lacuna.rules.syntax import Source, start_of

STRONGEST = 1e9  # a boost's factor is kept between this and its inverse, so a zero sinks an item


@dataclass(frozen=True, eq=False, slots=True)
class Term:
    source: Source
    function: Function
    dtype: type[np.generic]
    columns: dict[str, int]  # each with its place in the text
    inputs: dict[Input, int]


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
            return compiler.choice(node, log_odds)
        factor = compiler.number(node)
        if node.is_number and node.to_py() <= 0:
            raise source.error(start_of(node), "a boost is a factor above 0. A filter leaves items out.")
        return lambda scope: np.nan_to_num(
            np.log(np.clip(factor(scope), 1 / STRONGEST, STRONGEST), dtype=np.float32)
        )

    return _term(compiler, log_odds(source.parse()), np.float32)


def _term(compiler: Compiler, function: Function, dtype: type[np.generic]) -> Term:
    return Term(compiler.source, function, dtype, compiler.columns, compiler.inputs)
