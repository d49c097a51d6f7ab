"""Evaluates arithmetic by walking its syntax tree. Each step's size is checked before it is computed."""

import ast
import math
import operator
from collections.abc import Callable

from moorage.builtin.errors import Refusal, shorten

Number = int | float

MAX_DIGITS = 1000
MAX_FACTORIAL = 449  # The largest within MAX_DIGITS.

_LIMIT = 10**MAX_DIGITS
_SPELLINGS = str.maketrans({"^": "**", "\u00d7": "*", "÷": "/", "\u2212": "-", "π": "pi"})
_TOO_LARGE = (
    f"The result is too large: the limit is {MAX_DIGITS} digits, or 1.8e308 with fractions. Use smaller values."
)


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, float) or isinstance(exponent, float) or exponent < 0:
        return math.pow(base, exponent)
    if abs(base) > 1 and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise OverflowError
    return int(base**exponent)


def _factorial(count: int) -> int:
    if count > MAX_FACTORIAL:
        raise OverflowError
    return math.factorial(count)


def _round(value: Number, digits: int = 0) -> Number:
    # Rounding an integer computes 10 to the power of -digits.
    return round(value, max(digits, -MAX_DIGITS - 1)) if digits else round(value)


_OPERATORS: dict[type[ast.AST], Callable[..., Number]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
_FROM_MATH = "sqrt cbrt exp log log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh degrees radians floor ceil"
FUNCTIONS: dict[str, Callable[..., Number]] = {
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
    "ln": math.log,
    "hypot": math.hypot,
    "gcd": math.gcd,
    "abs": abs,
    "min": min,
    "max": max,
    "pow": _power,
    "round": _round,
    "factorial": _factorial,
}
CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}


def bounded(compute: Callable[..., Number], *operands: Number) -> Number:
    try:
        value = compute(*operands)
    except OverflowError:
        raise Refusal(_TOO_LARGE) from None
    if not (abs(value) < _LIMIT if isinstance(value, int) else math.isfinite(value)):
        raise Refusal(_TOO_LARGE)
    return value


def evaluate(expression: str) -> Number:
    if any(mark in expression for mark in "#\"'\\"):
        raise Refusal("The expression holds a quote, a backslash or #. Give only arithmetic, such as 2 * (3 + 4).")
    try:
        return _value(ast.parse(" ".join(expression.translate(_SPELLINGS).split()), mode="eval").body)
    except SyntaxError as error:
        raise Refusal(f"The expression is not valid: {error.msg}. Write it like 2 * (3 + sqrt(16)) ^ 2.") from None
    except (RecursionError, MemoryError):
        raise Refusal("The expression is nested too deeply. Compute it in parts.") from None
    except ZeroDivisionError:
        raise Refusal("The expression divides by zero. Change the divisor.") from None
    except (ValueError, TypeError) as error:
        raise Refusal(f"A function or power got arguments that it is not defined for ({error}). Change them.") from None


def _value(node: ast.expr) -> Number:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return bounded(operator.pos, value)
        case ast.Name(id=name) if name in CONSTANTS:
            return CONSTANTS[name]
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return bounded(_OPERATORS[type(sign)], _value(operand))
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
            return bounded(_OPERATORS[type(sign)], _value(left), _value(right))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in FUNCTIONS:
            return bounded(FUNCTIONS[name], *map(_value, arguments))
    raise Refusal(
        f"Cannot compute {shorten(ast.unparse(node), 60)}. Use numbers without separators, + - * / // % ^, "
        f"the constants {', '.join(CONSTANTS)} and the functions {', '.join(FUNCTIONS)}."
    )
