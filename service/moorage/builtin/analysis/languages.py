"""Which language a file is in."""

from collections.abc import Callable
from dataclasses import dataclass

from moorage.builtin.analysis.repairs import drop_export_macros, indent_continuations


@dataclass(frozen=True)
class Grammar:
    module: str
    queries: tuple[str, ...]
    """Files in `queries/`, joined in this order."""
    family: str
    """Languages of one family import each other's files by the same rules."""
    entry: str = "language"
    overloads: bool = False
    """Whether functions may share a name, and a method can call another without naming its object."""
    repair: Callable[[bytes, bool], bytes] | None = None
    """Gets a file and whether its parse had errors. If it changes the file, that is parsed instead."""


_CPP = Grammar("tree_sitter_cpp", ("c", "cpp"), "c", overloads=True, repair=drop_export_macros)
GRAMMARS = {
    "Python": Grammar("tree_sitter_python", ("python",), "python", repair=indent_continuations),
    "JavaScript": Grammar("tree_sitter_javascript", ("ecmascript", "javascript"), "node"),
    "TypeScript": Grammar("tree_sitter_typescript", ("ecmascript", "typescript"), "node", "language_typescript"),
    "TSX": Grammar("tree_sitter_typescript", ("ecmascript", "typescript"), "node", "language_tsx"),
    "Go": Grammar("tree_sitter_go", ("go",), "go"),
    "Rust": Grammar("tree_sitter_rust", ("rust",), "rust"),
    "Java": Grammar("tree_sitter_java", ("java",), "java", overloads=True),
    "C": Grammar("tree_sitter_c", ("c",), "c"),
    "C++": _CPP,
    # A .h file may be either, and C++'s grammar reads nearly all of C.
    "C/C++ header": _CPP,
    "C#": Grammar("tree_sitter_c_sharp", ("csharp",), "csharp", overloads=True),
}

_SOURCE = {
    "Python": "py pyi pyw",
    "JavaScript": "js jsx mjs cjs",
    "TypeScript": "ts mts cts",
    "TSX": "tsx",
    "Go": "go",
    "Rust": "rs",
    "Java": "java",
    "C": "c",
    "C++": "cpp cc cxx c++ hpp hh hxx ipp tcc",
    "C/C++ header": "h",
    "C#": "cs",
    "CSS": "css scss sass less",
    "Dart": "dart",
    "Elixir": "ex exs",
    "Haskell": "hs",
    "HTML": "html htm",
    "Kotlin": "kt kts",
    "Lua": "lua",
    "Objective-C": "m mm",
    "Perl": "pl pm",
    "PHP": "php",
    "R": "r",
    "Ruby": "rb",
    "Scala": "scala",
    "Shell": "sh bash zsh",
    "SQL": "sql",
    "Svelte": "svelte",
    "Swift": "swift",
    "Terraform": "tf",
    "Vue": "vue",
    "Zig": "zig",
}
_DOCUMENTS = {
    "JSON": "json jsonc json5",
    "Markdown": "md markdown",
    "reStructuredText": "rst",
    "Text": "txt",
    "TOML": "toml",
    "XML": "xml",
    "YAML": "yaml yml",
}
_BY_EXTENSION = {extension: name for name, listed in (_SOURCE | _DOCUMENTS).items() for extension in listed.split()}


def language_of(path: str) -> str:
    _, dot, extension = path.rpartition(".")
    return _BY_EXTENSION.get(extension.lower(), "Other") if dot else "Other"


def is_source(path: str) -> bool:
    return language_of(path) in _SOURCE
