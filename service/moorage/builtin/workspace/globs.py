"""Globs as regular expressions, in git's dialect.

Every wildcard but the last of its kind is an atomic group that takes the first fit. That loses no match, and it keeps
a pattern such as `*a*a*a*a*b` from backtracking without end.
"""

import re

from moorage.builtin.errors import Refusal

MAX_ALTERNATIVES = 64

_TOKEN = re.compile(r"\\.|\*+|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^\]])*+\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_BRACES = re.compile(r"(?<!\\)\{([^{},]*+,[^{}]*+)\}")
_NAMED_SETS = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


def translate(glob: str) -> str:
    """The expression for whole relative paths. A glob without a slash matches a name at any depth."""
    if "/" not in glob:
        return f"(?>.*/|){_name(glob)}"
    runs = [""]  # The stretches of whole names between one `**` and the next.
    *folders, last = glob.removeprefix("/").split("/")
    for name in folders:
        if name == "**":
            runs.append("")
        else:
            runs[-1] += f"{_name(name)}/"
    if last == "**":
        runs.append("")
    runs[-1] += _name(last)
    return _join(runs, "(?:[^/]++/)*")


def compile_glob(glob: str) -> re.Pattern[str]:
    """A person's glob, which may also hold `{a,b}`, start with `./` or end in a slash. Use `fullmatch`."""
    return re.compile("|".join(translate(_as_git_spells(choice)) for choice in _expand(glob)), re.DOTALL)


def _as_git_spells(glob: str) -> str:
    glob = glob[1:] if glob.startswith("./") else glob
    return f"{glob}**" if glob.endswith("/") else glob


def _expand(glob: str) -> list[str]:
    done, waiting = [], [glob]
    while waiting:
        glob = waiting.pop()
        if group := _BRACES.search(glob):
            waiting += [glob[: group.start()] + choice + glob[group.end() :] for choice in group[1].split(",")]
        else:
            done.append(glob)
        if len(done) + len(waiting) > MAX_ALTERNATIVES:
            raise Refusal(f"The pattern's braces give over {MAX_ALTERNATIVES} alternatives. Use fewer, or a wildcard.")
    return done


def _name(glob: str) -> str:
    runs = ["(?=[^/])" if glob.startswith("*") else ""]  # A name is never empty.
    for token in _TOKEN.findall(glob):
        if token[0] == "*":
            runs.append("")
        elif token == "?":
            runs[-1] += "[^/]"
        elif token[0] == "[" and len(token) > 1:
            runs[-1] += _character_set(token[1:-1])
        else:
            runs[-1] += re.escape(token[-1])
    return _join(runs, "[^/]*")


def _join(runs: list[str], wildcard: str) -> str:
    if len(runs) == 1:
        return runs[0]
    first, *middle, last = runs
    return first + "".join(f"(?>{wildcard}?{run})" for run in middle) + wildcard + last


def _character_set(body: str) -> str:
    negated = body[0] in "!^"
    members = ""
    for named, low, high in _MEMBER.findall(body[negated:]):
        if named:
            members += _NAMED_SETS.get(named, "")
        else:
            members += f"{re.escape(low)}-{re.escape(max(low, high))}"
    return f"[^/{members}]" if negated else f"(?!/)[/{members}]"
