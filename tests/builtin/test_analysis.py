"""analyze_file's structure and complexity. Every sample is one function written in each language."""

import pytest

# A loop (1), an `if` inside it (2) with `&&` (1), an `else if` (1) and an `else` (1).
BRACES = """\
    for (int i = 0; i < n; i++) {
        if (i > 1 && n > 2) { n--; } else if (i > 3) { n++; } else { n = 0; }
    }"""
SCRIPT = BRACES.replace("int", "let")
SAMPLES = {
    "a.py": "import os\n\n# if for\nclass Box:\n    def fill(self, n):\n        for i in n:\n"
    "            if i and n: pass\n            elif i: pass\n            else: pass",
    "a.js": f'import os from "os";\n\n// if for\nclass Box {{\n  fill(n) {{\n{SCRIPT}\n  }} }}',
    "a.ts": f'import os from "os";\n\n// if for\nclass Box<T> {{\n  fill(n: number): void {{\n{SCRIPT}\n  }} }}',
    "a.tsx": f'import os from "os";\n\n// if for\nclass Box {{\n  fill = (n) => {{\n{SCRIPT}\n  return <b/> }} }}',
    "a.java": f"import os;\n\n// if for\nclass Box {{\n  void fill(int n) {{\n{BRACES}\n  }} }}",
    "a.cs": f"using os;\n\n// if for\nclass Box {{\n  void fill(int n) {{\n{BRACES}\n  }} }}",
    "a.cpp": f'#include "os"\n\n// if for\nclass Box {{\n  int &fill(int n) {{\n{BRACES}\n  }} }};',
    "a.c": f'#include "os"\n\n/* if for */\ntypedef struct {{ int n; }} Box;\nchar *fill(int n) {{\n{BRACES}\n}}',
    "a.go": 'package a; import "os"\n\n// if for\ntype Box struct{}\n'
    "func (b *Box) fill(n int) {\n  for i := range n {\n"
    "    if i > 1 && n > 2 { n-- } else if i > 3 { n++ } else { n = 0 }\n  }\n}",
    "a.rs": "use os;\n\n// if for\nstruct Box<T>(T);\nimpl<T> Box<T> { fn fill(n: u8) {\n  for i in 0..n {\n"
    "    if i > 1 && n > 2 { a() } else if i > 3 { b() } else { c() }\n  }\n} }",
}


@pytest.mark.parametrize("path", SAMPLES)
async def test_one_function_measures_the_same_in_every_language(workspace, path):
    workspace.write({path: SAMPLES[path].encode()})
    name = "fill" if path == "a.c" else "Box.fill"
    report = await workspace.call("analyze_file", path=path, analysisType="structure")
    assert (report["totalLines"], report["blankLines"], report["commentLines"]) == (9, 1, 1)
    assert (report["supported"], report["parseErrors"]) == (True, False)
    assert report["imports"] == [{"module": "os", "line": 1}]
    assert [(item["name"], item["line"]) for item in report["classes"]] == [("Box", 4)]
    assert [(item["name"], item["line"], item["endLine"]) for item in report["functions"]] == [(name, 5, 9)]
    report = await workspace.call("analyze_file", path=path, analysisType="complexity")
    assert report["complexity"] == [
        {"name": name, "line": 5, "length": 5, "cyclomatic": 5, "cognitive": 6, "nesting": 2}
    ]


RULES = [
    ("a.py", "def f(a):\n return [x for x in a if x]", 3, 0),
    ("a.py", "def f(a):\n assert a or b", 2, 1),
    ("a.py", "def f(a=b if c else d):\n return a or b and c or d", 4, 3),
    ("a.py", "def f(a):\n match a:\n  case 1: pass\n  case 2 if b: pass\n  case _: pass", 4, 1),
    ("a.py", "def f(a):\n try: pass\n except A: pass\n except B: pass\n finally: pass", 3, 2),
    ("a.py", "def f(a):\n return lambda: f(a) if a else 'if a or b'", 2, 3),
    ("a.py", "class A:\n def f(self): return f(1), other.f(2)", 1, 0),
    ("a.js", "function f(a = 1) { switch (a) { case 1: case 2: break; default: return a ?? b } }", 5, 1),
    ("a.js", "function f() { outer: while (a) { try {} catch { continue outer } } }", 3, 4),
    ("a.go", "package a\nfunc f() { switch a { case 1: if b { goto end }; default: } }", 3, 4),
    ("a.rs", "fn f() { match a()? { 1 => 1, n if n > 5 => 2, _ => 3 }; let Some(a) = b else { return }; }", 6, 2),
    ("A.java", "class A { void f() { run(() -> a ? 1 : 2); do {} while (a); this.f(); } }", 3, 4),
    ("a.cs", "class A { int f => a switch { 1 => b?.c, 2 when d => 2, _ => 3 }; }", 5, 1),
    ("a.cpp", "void f() { for (auto a : b) if (a and b) try {} catch (...) {} }", 5, 7),
    ("a.c", "int f() {\n#if A && B\n  return a ? b ? 1 : 2 : 3;\n#endif\n}", 3, 3),
]


async def test_the_documented_rules(workspace):
    for path, source, cyclomatic, cognitive in RULES:
        workspace.write({path: source.encode()})
        report = await workspace.call("analyze_file", path=path, analysisType="complexity")
        [function] = report["complexity"]
        measures = report["parseErrors"], function["cyclomatic"], function["cognitive"]
        assert measures == (False, cyclomatic, cognitive), source


DEFINITIONS = [
    (
        "a.js",
        "const a = () => f(x => x); exports.b = function () {}; o = { c() {}, d: () => 1 }",
        "a exports.b c d",
    ),
    ("a.ts", "namespace N { export function f() {} }\ninterface I { m(): void }\nenum E {}", "I E N.f"),
    ("a.h", "namespace n { class API Box { public: int size() { return 1; } }; }", "n.Box n.Box.size"),
    ("a.cpp", "Box::~Box() {}\nbool operator==(A a, A b) {}\nint declared();", "Box.~Box operator=="),
    ("a.c", "static int (*pick(int n))(void) { return 0; }", "pick"),
    ("a.cs", "namespace N;\nrecord R { int P { get { return 1; } set; } }", "N.R N.R.P.get"),
    ("a.rs", "mod m { trait T { fn a(); fn b() {} } }", "m.T m.T.b"),
    ("a.py", "class A:\n    def f():\n        (a.\n    b)\n    async def g(): 'def no(): pass'", "A A.f A.g"),
]


async def test_definitions_get_their_full_names(workspace):
    for path, source, names in DEFINITIONS:
        workspace.write({path: source.encode()})
        report = await workspace.call("analyze_file", path=path, analysisType="structure")
        assert [item["name"] for item in report["classes"] + report["functions"]] == names.split(), source


async def test_a_comment_line_holds_nothing_else(workspace):
    workspace.write({"a.js": '/* one\n\n   two */\na = "// no"; // trailing\n/* lead */ b;\n`\n// text\n`\n'})
    report = await workspace.call("analyze_file", path="a.js", analysisType="structure")
    assert (report["totalLines"], report["blankLines"], report["commentLines"]) == (8, 1, 2)


async def test_only_high_measures_get_advice_and_the_worst_comes_first(workspace):
    nested = "".join(f"{' ' * depth}if a:\n" for depth in range(1, 7))
    workspace.write({"a.py": f"def plain(): pass\ndef deep():\n{nested}       pass\n"})
    deep, plain = (await workspace.call("analyze_file", path="a.py", analysisType="complexity"))["complexity"]
    assert [advice.split(":")[0] for advice in deep["advice"].split("; ")] == ["cognitive over 15", "nesting over 4"]
    assert "advice" not in plain


async def test_parse_errors_and_unsupported_languages_are_said(workspace):
    workspace.write({"a.py": "def good(): pass\n\ndef bad(:\n", "a.rb": "def a\nend\n", "huge.c": "int a;\n" * 600_000})
    text = await workspace.text("analyze_file", path="a.py", analysisType="structure")
    assert "1-1 good" in text
    assert "The parse had errors, the first at line 3" in text
    report = await workspace.call("analyze_file", path="a.rb", analysisType="complexity")
    assert (report["language"], report["supported"], report["totalLines"]) == ("Ruby", False, 2)
    assert "unsupported" in report["notes"][0]
    assert "too large" in await workspace.refusal("analyze_file", path="huge.c", analysisType="structure")
    assert "'structure', 'complexity' or" in await workspace.refusal("analyze_file", path="a.py", analysisType="all")


@pytest.mark.parametrize(("analysis", "section"), [("structure", "functions"), ("complexity", "complexity")])
async def test_a_long_report_comes_in_pages(workspace, analysis, section):
    names = [f"f{number}" for number in range(1500)]
    workspace.write({"a.js": "".join(f"function {name}(){{}}" for name in names)})
    pages = await workspace.pages("analyze_file", path="a.js", analysisType=analysis)
    assert len(pages) > 1
    assert [row["name"] for page in pages for row in page[section]] == names


async def test_deep_nesting_and_huge_names_are_measured_within_the_budget(workspace):
    workspace.write({"a.js": f"function {'f' * 100_000}() {{ {'if (a) {' * 2000}{'}' * 2000} }}"})
    report = await workspace.call("analyze_file", path="a.js", analysisType="complexity")
    assert report["complexity"][0]["nesting"] == 2000
