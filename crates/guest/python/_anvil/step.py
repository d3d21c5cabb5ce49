"""Compiles and runs a script, a step of a session or the code of a magic.

The code may use a notebook's syntax and top-level `await`. It is changed in two ways. The value of the last statement
is kept. And in a session, a handler that catches `BaseException` first checks whether a tool has ended the step, so
that it cannot swallow `StepEnded`.
"""

import ast
import builtins
import inspect
import io
import linecache
from types import CodeType
from typing import Any, NamedTuple, cast

from . import event_loop, magic_syntax

# The names of builtins that the changed code calls. Only a session defines the last.
KEEP_VALUE = "__anvil_keep__"
SHOW_IF_ASKED = "__anvil_show__"
RAISE_IF_STEP_ENDED = "__anvil_unwind__"

# asyncio's functions that need a current event loop.
_NEEDS_LOOP = {"create_task", "ensure_future", "gather", "get_event_loop", "Future"}

_kept: object = None
# Whether code has mentioned the setting that shows the value of every expression, and not only of the last.
_may_show_every_value = False


class LastValue(NamedTuple):
    value: object = None
    # Whether a notebook would show it: it is the value of a final expression with no `;` after it.
    is_shown: bool = False


def cache_source(source: str, path: str) -> None:
    """Lets tracebacks show the code's lines. The code is not on disk, so they come from `linecache`."""
    lines = io.StringIO(source, newline=None).readlines()
    linecache.cache[path] = (len(source), None, [line.removesuffix("\n") + "\n" for line in lines], path)


def keep_value(value: object) -> object:
    global _kept
    _kept = value
    return value


def run_script(source: str, path: str, namespace: dict[str, Any]) -> None:
    """Runs code whose last value is of no interest. Plain Python is compiled in one pass, and is not changed."""
    _run_code(_compile_source(source, path, 0)[0], namespace)


def run(source: str, path: str, namespace: dict[str, Any], *, column: int = 0) -> LastValue:
    """`column` is where the code starts in its line of `path`, if a magic comes before it."""
    global _kept
    try:
        code, is_shown = _compile_keeping_value(source, path, column)
    except RecursionError:
        # A syntax tree of Python objects cannot be as deep as the compiler's own.
        code, is_shown = _compile_source(source, path, 0)[0], False
    is_session = RAISE_IF_STEP_ENDED in vars(builtins)
    if is_session and not _NEEDS_LOOP.isdisjoint(code.co_names) and "asyncio" in source:
        event_loop.make_current()
    # A magic runs its code within other code.
    outer, _kept = _kept, None
    try:
        _run_code(code, namespace)
        return LastValue(_kept, is_shown and _kept is not None)
    finally:
        _kept = outer


def _run_code(code: CodeType, namespace: dict[str, Any]) -> None:
    if code.co_flags & inspect.CO_COROUTINE:
        event_loop.run(eval(code, namespace))
    else:
        exec(code, namespace)


def _compile(source: str | ast.Module, path: str, flags: int = 0) -> Any:
    return compile(source, path, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _compile_source(source: str, path: str, flags: int) -> tuple[Any, str]:
    """Returns the result and the text that it came from. Only code that is not valid Python is rewritten."""
    try:
        return _compile(source, path, flags), source
    except SyntaxError:
        rewritten = magic_syntax.rewrite(source)
        if magic_syntax.SHELL not in rewritten:
            raise
    return _compile(rewritten, path, flags), rewritten


def _compile_keeping_value(source: str, path: str, column: int) -> tuple[CodeType, bool]:
    global _may_show_every_value
    module, source = _compile_source(source, path, ast.PyCF_ONLY_AST)
    is_shown = bool(module.body) and _is_shown(module.body[-1], source)
    _may_show_every_value |= "ast_node_interactivity" in source
    if _may_show_every_value:
        for statement in module.body[:-1]:
            if _is_shown(statement, source):
                statement.value = _call(SHOW_IF_ASKED, statement, statement.value)
    if column and module.body:
        _indent_line(module, module.body[0].lineno, column)
    _keep_last_value(module.body)
    if "except" in source and RAISE_IF_STEP_ENDED in vars(builtins):
        for node in ast.walk(module):
            if isinstance(node, ast.ExceptHandler) and (not node.type or "BaseException" in ast.dump(node.type)):
                node.body.insert(0, ast.copy_location(ast.Expr(_call(RAISE_IF_STEP_ENDED, node)), node))
    return _compile(module, path), is_shown


def _is_shown(statement: ast.stmt, source: str) -> bool:
    if not isinstance(statement, ast.Expr):
        return False
    if ";" not in source:
        return True
    # Columns count bytes. Unlike `str`, `bytes` splits lines only where the compiler does.
    line = source.encode().splitlines()[cast(int, statement.end_lineno) - 1]
    return not line[statement.end_col_offset :].lstrip().startswith(b";")


def _indent_line(module: ast.Module, line: int, columns: int) -> None:
    """Moves the marks that a traceback puts under the failing expression."""
    for node in cast(list[Any], ast.walk(module)):
        if getattr(node, "lineno", None) == line and hasattr(node, "col_offset"):
            node.col_offset += columns
        if getattr(node, "end_lineno", None) == line:
            node.end_col_offset += columns


def _keep_last_value(body: list[ast.stmt]) -> None:
    last = body[-1] if body else None
    if isinstance(last, ast.Expr | ast.Assign | ast.AnnAssign) and last.value:
        last.value = _call(KEEP_VALUE, last.value, last.value)
    elif isinstance(last, ast.AugAssign) and isinstance(last.target, ast.Name):
        name = ast.copy_location(ast.Name(last.target.id, ast.Load()), last)
        body.append(ast.copy_location(ast.Expr(_call(KEEP_VALUE, last, name)), last))
    elif isinstance(last, ast.If | ast.With | ast.AsyncWith | ast.Try):
        for block in (last, *getattr(last, "handlers", ())):
            _keep_last_value(block.body)
        _keep_last_value(getattr(last, "orelse", []))


def _call(function: str, location: ast.AST, *args: ast.expr) -> ast.Call:
    name = ast.copy_location(ast.Name(function, ast.Load()), location)
    return ast.copy_location(ast.Call(name, list(args), []), location)
