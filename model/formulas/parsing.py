"""Read a tree from its text. The text is parsed as a Python expression, and never run."""

import ast
from collections.abc import Mapping

from ccrwatch.model.formulas.tree import InadmissibleError, Node, Tree, Variable

MAX_CHARACTERS = 8000


def parse(text: str, variables: Mapping[str, Variable]) -> Tree:
    """`variables` goes by slot name, such as F0012."""
    if len(text) > MAX_CHARACTERS:
        raise InadmissibleError(f"a formula is limited to {MAX_CHARACTERS:,} characters")
    try:
        expression = ast.parse(text.strip(), mode="eval").body
    except SyntaxError as error:
        raise InadmissibleError(f"not a formula: {error.msg}") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise InadmissibleError("not a formula, or nested too deeply") from error
    return _tree(expression, variables)


def _tree(expression: ast.expr, variables: Mapping[str, Variable]) -> Tree:
    match expression:
        case ast.Name(id=name) if name in variables:
            return variables[name]
        case ast.Name(id=name):
            raise InadmissibleError(f"{name:.40} is not among the variables")
        case ast.Call(func=ast.Name(id=name), args=parts, keywords=[]):
            arguments = [part for part in parts if isinstance(part, ast.Name | ast.Call)]
            parameters = parts[len(arguments) :]
            return Node(
                name,
                tuple(_tree(argument, variables) for argument in arguments),
                tuple(_number(part) for part in parameters if not isinstance(part, ast.List)),
                tuple(tuple(map(_code, part.elts)) for part in parameters if isinstance(part, ast.List)),
            )
    raise _expected("a variable or a primitive", expression)


def _number(expression: ast.expr) -> float:
    match expression:
        case ast.Constant(value=int(value) | float(value)):
            return float(min(value, 1e300))  # a longer integer would overflow; the node refuses both
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() as operand):
            return -_number(operand)
    raise _expected("a number", expression)


def _code(expression: ast.expr) -> int:
    match expression:
        case ast.Constant(value=int(code)):
            return int(code)
    raise _expected("a code", expression)


def _expected(what: str, expression: ast.expr) -> InadmissibleError:
    return InadmissibleError(f"expected {what} at character {expression.col_offset + 1}")
