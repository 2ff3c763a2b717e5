"""Conditions on rows, from text or a mapping. Python's parser reads the text, and none of it is ever run."""

from __future__ import annotations

import ast
import datetime
import operator
import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbiplot.tables.dates import DATE_WORDS, to_dates
from jaxbiplot.tables.reading import as_list
from jaxbiplot.tables.roles import words

_COMPARISONS = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}  # fmt: skip
_MIRRORED = {ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE}
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`([^`]*)`|(?<![<>=!])(=)(?!=)|(#)""")
_DATE = re.compile(r"\d{4}(-\d\d(-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,6})?)?)?)?)?)?")
_FORM = "Write it like this: lat > 30 and (date >= '1990-01-01' or station not in ('A', 'B'))."


class Column(NamedTuple):
    name: Hashable


class Test(NamedTuple):
    """A function of operands, which are columns, other tests or plain values."""

    function: Callable[..., Any]
    operands: tuple[Any, ...]

    def columns(self) -> list[Hashable]:
        found = [operand.name for operand in self.operands if isinstance(operand, Column)]
        found += [name for operand in self.operands if isinstance(operand, Test) for name in operand.columns()]
        return list(dict.fromkeys(found))

    def __call__(self, frame: pd.DataFrame) -> pd.arrays.BooleanArray:
        """True, false, or unknown where it depends on a missing value."""

        def value(operand: Any) -> Any:
            if isinstance(operand, Column):
                return frame[operand.name]
            return operand(frame) if isinstance(operand, Test) else operand

        return self.function(*map(value, self.operands))


def _all(*tests: Any) -> Any:
    return reduce(operator.and_, tests)


def _any(*tests: Any) -> Any:
    return reduce(operator.or_, tests)


def _is_missing(column: pd.Series) -> Any:
    return pd.array(column.isna().to_numpy(), "boolean")


def _kind(column: pd.Series) -> str:
    """What the column holds, which must not be empty."""
    if column.dtype.kind in "iufb":
        return "numbers"
    found = pd.api.types.infer_dtype(column.iloc[:100].astype(object))
    if found in ("boolean", "integer", "floating", "mixed-integer-float", "decimal"):
        return "numbers"
    return "dates" if found in ("date", "datetime", "datetime64", "period") else "text"


def _dates(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    return to_dates(distinct, column.name)[codes]


def _comparable(column: pd.Series, values: list[Any]) -> tuple[np.ndarray | pd.Series, list[Any]]:
    """A column without gaps and some values, in types that compare. A date keeps its precision, such as a month."""
    kind = _kind(column)
    dated = kind == "dates" or set(words(column.name)) & set(DATE_WORDS)
    if dated and all(isinstance(value, str) and _DATE.fullmatch(value) for value in values):
        return _dates(column), [np.datetime64(value) for value in values]
    for value in values:
        if not isinstance(value, {"numbers": int | float, "text": str, "dates": ()}[kind]):
            example = {"numbers": "a number without quotes", "text": "text in quotes", "dates": "'1990-01-31'"}[kind]
            raise ValueError(f"Column {column.name!r} holds {kind}, so compare it with {example}, not with {value!r}.")
    return _plain(column), values


def _plain(column: pd.Series) -> np.ndarray | pd.Series:
    kind = _kind(column)
    if kind == "numbers":
        return column.to_numpy(float) if column.dtype == object else np.asarray(column)
    return _dates(column) if kind == "dates" else column.astype(str)


def _where_known(known: np.ndarray, answer: Callable[[], Any]) -> Any:
    result = np.zeros(len(known), bool)
    if known.any():
        with np.errstate(over="ignore"):  # A number may be too large for a float32 column.
            result[known] = answer()
    return pd.arrays.BooleanArray(result, ~known)


def _compare(compare: Callable[..., Any], column: pd.Series, other: Any) -> Any:
    paired = isinstance(other, pd.Series)
    known = (column.notna() & other.notna() if paired else column.notna()).to_numpy()

    def answer() -> Any:
        if paired:
            if _kind(column[known]) != _kind(other[known]):
                raise ValueError(f"Columns {column.name!r} and {other.name!r} hold different kinds of value.")
            return compare(_plain(column[known]), _plain(other[known]))
        cells, (value,) = _comparable(column[known], [other])
        return compare(cells.astype(value.dtype) if isinstance(value, np.datetime64) else cells, value)

    return _where_known(known, answer)


def _among(column: pd.Series, values: list[Any]) -> Any:
    known = column.notna().to_numpy()

    def answer() -> Any:
        cells, wanted = _comparable(column[known], values)
        if cells.dtype.kind == "M":
            return _any(False, *(cells.astype(date.dtype) == date for date in wanted))
        return pd.Series(cells).isin(np.array(wanted, cells.dtype) if cells.dtype.kind == "f" else wanted)

    return _where_known(known, answer)


def _literal(value: Any) -> Any:
    if isinstance(value, datetime.date | np.datetime64 | pd.Period):
        return str(value.replace(tzinfo=None) if isinstance(value, datetime.datetime) else value)[:26]
    return value.item() if isinstance(value, np.generic) else value


def _one_of(column: Column, values: list[Any]) -> Test:
    """None among the values stands for a missing one."""
    given = [_literal(value) for value in values if not pd.isna(value)]
    among, missing = Test(_among, (column, given)), Test(_is_missing, (column,))
    return among if len(given) == len(values) else Test(_any, (missing, among)) if given else missing


def from_mapping(where: Mapping[Hashable, Any]) -> Test:
    """Each column must have its value, one of its list of values, or one within its slice, both ends included."""
    tests = []
    for name, wanted in where.items():
        if isinstance(wanted, slice) and wanted.step is None:
            ends = (operator.ge, wanted.start), (operator.le, wanted.stop)
            tests += [Test(_compare, (how, Column(name), _literal(end))) for how, end in ends if end is not None]
        elif isinstance(wanted, tuple) and len(wanted) == 2:
            raise ValueError(f"For {name!r}, give {list(wanted)} for those two values, or slice{wanted} for a range.")
        else:
            tests.append(_one_of(Column(name), as_list(wanted) if isinstance(wanted, Iterable) else [wanted]))
    return Test(_all, tuple(tests))


def from_text(text: str, names: Iterable[Hashable]) -> Test:
    """`names` are the table's columns. One that is not a word, or not text at all, is written in backquotes."""
    spelled, quoted = {str(name): name for name in names}, {}

    def plain(token: re.Match[str]) -> str:
        if token[1] is None:
            return "==" if token[2] else "?" if token[3] else token[0]  # A # would hide the rest as a comment.
        quoted[word := f"_backquoted_{token.start()}"] = token[1]
        return f" {word} "

    def operand(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            name = quoted.get(node.id, node.id)
            return Column(spelled.get(name, name))
        return ast.literal_eval(node)

    def comparison(how: type[ast.cmpop], left: Any, right: Any) -> Test:
        if not isinstance(left, Column) and isinstance(right, Column) and how in _COMPARISONS:
            return comparison(_MIRRORED.get(how, how), right, left)
        if not isinstance(left, Column):
            raise SyntaxError
        if how in (ast.NotIn, ast.IsNot) or (how is ast.NotEq and right is None):
            return Test(operator.invert, (comparison(ast.In if how is ast.NotIn else ast.Is, left, right),))
        if (how is ast.In and not isinstance(right, Column)) or (how in (ast.Is, ast.Eq) and right is None):
            return _one_of(left, as_list(right) if right is not None else [None])
        return Test(_compare, (_COMPARISONS[how], left, right))

    def test(node: ast.expr) -> Test:
        match node:
            case ast.BoolOp(op=op, values=parts):
                return Test(_all if isinstance(op, ast.And) else _any, tuple(map(test, parts)))
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr() as bit, left=left, right=right):
                return Test(_all if isinstance(bit, ast.BitAnd) else _any, (test(left), test(right)))
            case ast.UnaryOp(op=ast.Not(), operand=part):
                return Test(operator.invert, (test(part),))
            case ast.Compare(left=left, ops=ops, comparators=rest):
                links = zip(ops, pairwise(map(operand, [left, *rest])), strict=True)
                return Test(_all, tuple(comparison(type(op), *pair) for op, pair in links))
            case ast.Name():
                return comparison(ast.NotEq, operand(node), False)
        raise SyntaxError

    try:
        return test(ast.parse(f"({_TOKEN.sub(plain, text)})", mode="eval").body)
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
        raise ValueError(f"Cannot read where={text!r}. {_FORM} Put an odd name in backquotes.") from None
