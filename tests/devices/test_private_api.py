"""Only `devices/torch_private/` may use torch's private API."""

import ast
import re
from pathlib import Path

import conformance

PACKAGE = Path(conformance.__file__).parent
PRIVATE = re.compile(r"(torch|aten|dist)(\.\w+)*\._[a-zA-Z]|(?!self\.).*\._(indices|values|nnz)$")


def private_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Attribute):
            yield from filter(PRIVATE.match, [ast.unparse(node)])
        elif isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from filter(PRIVATE.match, (prefix + alias.name for alias in node.names))


def test_one_package_holds_every_private_name():
    users = [path for path in PACKAGE.rglob("*.py") if any(private_names(path))]
    assert {path.parent for path in users} == {PACKAGE / "devices" / "torch_private"}
