"""Rewrites a notebook's own syntax, such as `%time` and `!pip`, as Python. Every line keeps its number.

`crates/precheck/src/magics.rs` must recognise the same forms.
"""

import io
import re
import tokenize

# The name of the builtin that the rewritten code calls.
SHELL = "__anvil_shell__"

_NAME = r"[^\W\d][\w.]*"
_TARGET = rf"{_NAME}(?:\[[^\]=]*\])*"
_ESCAPE = re.compile(
    rf"(?P<target>[(\[]?{_TARGET}(?:\s*,\s*{_TARGET})*[)\]]?\s*=\s*)?(?P<escape>%%|%(?=[^\W\d])|!!?)(?P<rest>.*)",
    re.DOTALL,
)
_HELP = re.compile(rf"(?:\?\??\s*({_NAME})|({_NAME})\?\??)\s*(?:#.*)?")
_BARE_PIP = re.compile(r"pip3?\s+install\s")


def rewrite(source: str) -> str:
    lines = io.StringIO(source, newline=None).readlines()
    start = 0
    while start < len(lines):
        code = lines[start].lstrip(" \t\f")
        if not code.strip() or code.startswith("#"):
            start += 1
        elif replacement := _rewrite_statement(lines, start):
            call, end = replacement
            lines[start:end] = [f"{lines[start].removesuffix(code)}{call}\n", *["\n"] * (end - start - 1)]
            start = end
        else:
            start = _end_of_statement(lines, start)
    return "".join(lines)


def _rewrite_statement(lines: list[str], start: int) -> tuple[str, int] | None:
    """If the statement at `start` is no Python, returns the call that replaces it, and the index of the next line."""
    code = lines[start].strip()
    if help_request := _HELP.fullmatch(code):
        return f"{SHELL}.run_line_magic('pinfo', {help_request[1] or help_request[2]!r})", start + 1
    prefix = "%" if _BARE_PIP.match(code) else ""
    if not (match := _ESCAPE.match(prefix + code)):
        return None
    name, arguments = _split(match["rest"])
    if match["escape"] == "%%":
        return f"{SHELL}.run_cell_magic({name!r}, {arguments!r}, {''.join(lines[start + 1 :])!r})", len(lines)
    end, rest = start + 1, match["rest"]
    if match["escape"] == "%" and name in ("time", "timeit", "prun") and arguments[:1] not in "#":
        # The argument is Python, so it goes on while a bracket is open.
        end = start + _end_of_statement([f"{arguments}\n", *lines[end:]], 0)
        rest = "".join([rest, "\n", *lines[start + 1 : end]])
    while rest.endswith("\\") and end < len(lines):
        rest, end = f"{rest[:-1]} {lines[end].strip()}", end + 1
    if match["escape"] == "%":
        call = f"run_line_magic({name!r}, {_split(rest)[1]!r})"
    else:
        call = f"{'getoutput' if match['target'] else 'system'}({rest!r})"
    return f"{match['target'] or ''}{SHELL}.{call}", end


def _split(command: str) -> tuple[str, str]:
    name, arguments, *_ = *command.split(None, 1), "", ""
    return name, arguments.strip()


def _end_of_statement(lines: list[str], start: int) -> int:
    """The index of the line after the Python statement at `start`, which strings and brackets may continue."""
    remaining = (lines[index].lstrip() if index == start else lines[index] for index in range(start, len(lines)))
    try:
        for token in tokenize.generate_tokens(lambda: next(remaining, "")):
            if token.type == tokenize.NEWLINE:
                return start + token.start[0]
    except (tokenize.TokenError, SyntaxError):
        # The compiler will report it.
        pass
    return len(lines)
