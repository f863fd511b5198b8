"""Arithmetic formulas from text, as vectorised functions. The text is never run as code."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from ...core.errors import InputError
from ...core.types import Array

type _Term = Callable[[Mapping[str, Array]], Any]

LONGEST = 2000
_CONSTANTS = {"pi": np.pi, "e": np.e}
_OF_ONE = "abs sign sqrt exp expm1 log log1p log10 sin cos tan arctan sinh cosh tanh"
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _OF_ONE.split()},
    "erf": (special.erf, 1),
    "min": (np.minimum, 2),
    "max": (np.maximum, 2),
    "hypot": (np.hypot, 2),
    "arctan2": (np.arctan2, 2),
    "where": (np.where, 3),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
}


def formula(text: str, variables: Sequence[str]) -> Callable[..., Array]:
    """Return the function that `text` spells, which takes one array for each of `variables`."""
    if len(text) > LONGEST:
        raise InputError(f"the formula has over {LONGEST} characters. Write it in Python instead.")
    try:
        # Python's ^ binds more loosely than +, so it has to become a power before parsing.
        source = " ".join(text.replace("^", "**").replace("−", "-").split())
        term = _term(ast.parse(source, mode="eval").body, variables)
    except SyntaxError as error:
        raise InputError(
            f"{text!r} is not a formula ({error.msg}). Write it like 2*{variables[0]}^2 - 0.5."
        ) from None
    except (RecursionError, OverflowError):
        raise InputError("the formula is too deep, or a number too large. Simplify it.") from None

    def function(*arrays: Array) -> Array:
        with np.errstate(all="ignore"):
            return term(dict(zip(variables, arrays, strict=True))) + np.zeros(np.shape(arrays[0]))

    return function


def _term(node: ast.expr, variables: Sequence[str]) -> _Term:
    def apply(function: Callable[..., Any], *operands: ast.expr) -> _Term:
        terms = [_term(operand, variables) for operand in operands]
        return lambda values: np.asarray(function(*[term(values) for term in terms]), dtype=float)

    match node:
        case ast.Constant(int() | float() as value):
            constant = float(value)
            return lambda values: constant
        case ast.Name(name) if name in variables:
            return lambda values: values[name]
        case ast.Name(name) if name in _CONSTANTS:
            return lambda values: _CONSTANTS[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], left, right)
        case ast.BoolOp(op, operands):
            return apply(lambda *truths: reduce(_OPERATORS[type(op)], truths), *operands)
        case ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], left, right)
        case ast.Compare(left, [op, *ops], [middle, *rest]) if ops:
            links = ast.Compare(left, [op], [middle]), ast.Compare(middle, ops, rest)
            return apply(np.logical_and, *links)
        case ast.IfExp(test, body, otherwise):
            return apply(np.where, test, body, otherwise)
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            function, count = _FUNCTIONS[name]
            if len(arguments) != count:
                raise InputError(f"{name} takes {count} argument(s), but has {len(arguments)}.")
            return apply(function, *arguments)
    raise InputError(
        f"{ast.unparse(node)!r} cannot be used in this formula. Use numbers, "
        f"{', '.join([*variables, *_CONSTANTS])}, + - * / ^, < <= > >=, and the functions "
        f"{', '.join(_FUNCTIONS)}."
    )
