"""Compiles a step of a session, with two changes to its code.

The value of the last statement is passed to the session. And a handler that catches `BaseException` first checks
whether a tool has ended the step, so that it cannot swallow `StepEnded`.
"""

import ast
from types import CodeType
from typing import cast

# The names of two builtins that the session defines.
KEEP_VALUE = "__anvil_keep__"
RAISE_IF_STEP_ENDED = "__anvil_unwind__"


def compile_step(source: str, path: str) -> CodeType:
    module = cast(ast.Module, compile(source, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True))
    _keep_last_value(module.body)
    if "except" in source:
        for node in ast.walk(module):
            if isinstance(node, ast.ExceptHandler) and (not node.type or "BaseException" in ast.dump(node.type)):
                node.body.insert(0, ast.copy_location(ast.Expr(_call(RAISE_IF_STEP_ENDED, node)), node))
    return compile(module, path, "exec", dont_inherit=True)


def _keep_last_value(body: list[ast.stmt]) -> None:
    last = body[-1] if body else None
    if isinstance(last, ast.Expr | ast.Assign | ast.AnnAssign) and last.value:
        last.value = _call(KEEP_VALUE, last.value, last.value)
    elif isinstance(last, ast.AugAssign) and isinstance(last.target, ast.Name):
        name = ast.copy_location(ast.Name(last.target.id, ast.Load()), last)
        body.append(ast.copy_location(ast.Expr(_call(KEEP_VALUE, last, name)), last))
    elif isinstance(last, ast.If | ast.With | ast.Try):
        for block in (last, *getattr(last, "handlers", ())):
            _keep_last_value(block.body)
        _keep_last_value(getattr(last, "orelse", []))


def _call(function: str, location: ast.AST, *args: ast.expr) -> ast.Call:
    name = ast.copy_location(ast.Name(function, ast.Load()), location)
    return ast.copy_location(ast.Call(name, list(args), []), location)
