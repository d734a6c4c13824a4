"""Reads the dictionaries of strings in a Python file, without running it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from conformance.certificate.text import shortened
from conformance.config.yaml_tree import MOST_VALUES
from conformance.skiplist_tools.importing.comments import Comments
from conformance.skiplist_tools.importing.source import Source

_TWO_STRINGS = re.compile(r"""["']\s*(#.*\s*)*["']""")


@dataclass(frozen=True)
class Item:
    """A string of a list, with its line and the comments that explain it."""

    text: str
    line: int
    reason: str


def parse(source: Source) -> ast.Module:
    try:
        return ast.parse(source.text)
    except SyntaxError as error:
        raise source.error(error.lineno, f"not valid Python: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise source.error(None, f"not valid Python: {error}") from None


def assignment(statement: ast.stmt) -> tuple[str, ast.expr] | None:
    """Return the name and the value, if the statement assigns to one plain name."""
    match statement:
        case ast.Assign([ast.Name(name)], value):
            return name, value
        case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            return name, value
    return None


class Literals:
    """The values that a file assigns at its top level. All that is computed is named as lost."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._values: dict[str, ast.expr] = {}
        self._steps = 0
        for statement in parse(source).body:
            match assignment(statement), statement:
                case (name, value), _:
                    if name in self._values:
                        self._lose(self._values[name], f"{name} is assigned again")
                    self._values[name] = value
                case None, ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
                    pass
                case _:
                    self._lose(statement)
        source.comments = Comments.of_python(source.text)

    def dictionary(self, name: str) -> Iterator[tuple[Item, ast.expr]]:
        if name not in self._values:
            raise self._source.error(None, f"it does not assign `{name}`")
        if not isinstance(self._resolved(self._values[name]), ast.Dict):
            line = self._values[name].lineno
            raise self._source.error(line, f"`{name}` is computed, and the file is never run")
        return self.pairs(self._values[name], "")

    def pairs(self, node: ast.expr, reason: str) -> Iterator[tuple[Item, ast.expr]]:
        """Yield a dictionary's keys and values. Of two equal keys the last counts, as in Python."""
        node = self._resolved(node)
        if not isinstance(node, ast.Dict):
            self._lose(node, "it is not a plain dictionary")
            return
        found: dict[str, tuple[int, ast.expr]] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None or (text := self._text(key)) is None:
                self._lose(key or value)
                continue
            if text in found:
                self._lose(found[text][1], f"the key {text!r} appears again")
            found[text] = key.lineno, value
        for text, (line, value) in found.items():
            is_empty = isinstance(value, ast.Constant) and value.value is None
            own = "" if is_empty else self._source.comments.at(line)
            yield Item(text, line, own or reason), value

    def strings(self, node: ast.expr, reason: str) -> Iterator[Item]:
        """Yield the strings of a tuple, list or set, or of a sum of those. `None` has none."""
        members = list(self._members(node))
        reasons = self._source.comments.of_items([member.lineno for member in members], reason)
        for member, why in zip(members, reasons, strict=True):
            self._source.items += 1
            if (text := self._text(member)) is None:
                self._lose(member)
                continue
            if member.end_lineno != member.lineno and _TWO_STRINGS.search(self._code(member)):
                self._source.note(member.lineno, f"is a comma missing? Python reads {text!r}")
            yield Item(text, member.lineno, why)

    def _members(self, node: ast.expr) -> Iterator[ast.expr]:
        match self._resolved(node):
            case ast.Tuple(members) | ast.List(members) | ast.Set(members):
                for member in members:
                    if isinstance(member, ast.Starred):
                        yield from self._members(member.value)
                    else:
                        yield member
            case ast.BinOp(left, ast.Add(), right):
                yield from self._members(left)
                yield from self._members(right)
            case ast.Constant(None):
                pass
            case other:  # such as one string in brackets, without its comma
                yield other

    def _text(self, node: ast.expr) -> str | None:
        match self._resolved(node):
            case ast.Constant(str(text)):
                return text
            case ast.FormattedValue(value, -1, None):
                return self._text(value)
            case ast.JoinedStr(parts):
                texts = [self._text(part) for part in parts]
            case ast.BinOp(left, ast.Add(), right):
                texts = [self._text(left), self._text(right)]
            case _:
                return None
        return None if None in texts else "".join(filter(None, texts))

    def _resolved(self, node: ast.expr) -> ast.expr:
        """Replace a name by the value that an earlier line gives it."""
        self._steps += 1
        if self._steps > MOST_VALUES:
            raise self._source.error(node.lineno, f"it expands to over {MOST_VALUES:,} values")
        value = self._values.get(node.id) if isinstance(node, ast.Name) else None
        is_earlier = value is not None and (value.end_lineno or 0) < node.lineno
        return self._resolved(value) if value and is_earlier else node

    def _code(self, node: ast.expr | ast.stmt) -> str:
        return ast.get_source_segment(self._source.text, node) or ""

    def _lose(self, node: ast.expr | ast.stmt, why: str = "the file is never run") -> None:
        code = " ".join(self._code(node).split())
        self._source.lose(node.lineno, f"`{shortened(code, 80)}`, since {why}")
