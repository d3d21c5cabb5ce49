"""Compiles a step of a session so that its last value is kept, and no `except` can swallow its end."""

import ast
from types import CodeType
from typing import cast

# Builtins that the session provides.
KEEP = "__anvil_keep__"
UNWIND = "__anvil_unwind__"


def compile_step(source: str, path: str) -> CodeType:
    module = cast(ast.Module, compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True))
    _keep_last_value(module.body)
    if "except" in source:
        for node in ast.walk(module):
            if isinstance(node, ast.ExceptHandler) and (not node.type or "BaseException" in ast.dump(node.type)):
                node.body.insert(0, ast.copy_location(ast.Expr(_call(UNWIND, node)), node))
    return compile(module, path, "exec", dont_inherit=True)


def _keep_last_value(body: list[ast.stmt]) -> None:
    last = body[-1] if body else None
    if isinstance(last, ast.Expr | ast.Assign | ast.AnnAssign) and last.value:
        last.value = _call(KEEP, last.value, last.value)
    elif isinstance(last, ast.AugAssign) and isinstance(last.target, ast.Name):
        name = ast.copy_location(ast.Name(last.target.id, ast.Load()), last)
        body.append(ast.copy_location(ast.Expr(_call(KEEP, last, name)), last))
    elif isinstance(last, ast.If | ast.With | ast.Try):
        for block in (last, *getattr(last, "handlers", ())):
            _keep_last_value(block.body)
        _keep_last_value(getattr(last, "orelse", []))


def _call(function: str, place: ast.AST, *args: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(ast.copy_location(ast.Name(function, ast.Load()), place), list(args), []), place)
