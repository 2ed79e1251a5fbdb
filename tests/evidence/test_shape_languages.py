"""Normal forms and syntax checks in each language, and for code that our parsers do not know."""

import pytest

from agentttc.evidence.code import shape_of, syntax_flaw
from agentttc.evidence.sandbox import Change

JAVASCRIPT = "function add(a, b) {\n  log('a (b');\n  return a - b;\n}\n"
C = '#include <stdio.h>\nint add(int a, int b) {\n  puts("a (b");\n  return a - b;\n}\n'
SOURCES = {
    "calc.js": JAVASCRIPT,
    "calc.jsx": JAVASCRIPT + "const Face = () => <p>it's :)</p>;\n",
    "calc.ts": JAVASCRIPT.replace("(a, b)", "(a: number, b: number): number"),
    "calc.tsx": JAVASCRIPT + "const Face = (p: Props) => <p>{p.name}</p>;\n",
    "calc.go": 'package calc\n\nfunc Add(a, b int) int {\n\tlog("a (b")\n\treturn a - b\n}\n',
    "calc.rs": "fn add<'a>(a: &'a i32, b: i32) -> i32 {\n    log(\"a (b\");\n    a - b\n}\n",
    "Calc.java": 'class Calc {\n int add(int a, int b) {\n  log("a (b");\n  return a - b;\n }\n}\n',
    "calc.c": C,
    "calc.cpp": "namespace calc {\n" + C + "}\n",
    "calc.rb": "def add(a, b)\n  log('a (b')\n  [a].map { |a| a - b }\nend\n",
    "calc.php": "<?php\nfunction add($x, $y) {\n  log('a (b');\n  return a - b;\n}\n",
}
each_language = pytest.mark.parametrize(("path", "old"), SOURCES.items(), ids=list(SOURCES))


def shape(path, before, after):
    return shape_of([Change(path, before and before.encode(), after.encode())])


def comment(path):
    return "# Why (\n" if path.endswith(".rb") else "// Why (\n"


@each_language
def test_comments_and_layout_split_no_vote(path, old):
    fix = shape(path, old, old.replace("a - b", "a + b"))
    assert not (fix.broken or fix.cosmetic or fix.destroyed)
    for spelling in "a+b", "a +\n      b", f"a + {comment(path)} b":
        other = shape(path, old, old.replace("a - b", spelling) + "\n" + comment(path))
        assert (other.id, other.lines, other.pairs) == (fix.id, fix.lines, fix.pairs)
    assert shape(path, old, old.replace("a - b", "a * b")).id != fix.id


@each_language
def test_spaces_are_cosmetic_except_in_a_string(path, old):
    assert shape(path, old, old.replace("a - b", "a-b") + comment(path)).cosmetic
    assert not shape(path, old, old.replace("a (b", "a(b")).cosmetic


@each_language
def test_a_lost_brace_breaks_a_file(path, old):
    lacking = "".join(old.rsplit("}", 1))
    assert not syntax_flaw(path, old)
    assert "'{' was never closed" in syntax_flaw(path, lacking)
    assert "'{' was never closed" in shape(path, old, lacking).broken
    assert not shape(path, lacking, lacking.replace("a - b", "a + b")).broken


@pytest.mark.parametrize(
    "path", ["calc.js", "calc.ts", "calc.go", "Calc.java", "calc.c", "calc.php"]
)
def test_so_does_a_lost_operand(path):
    old = SOURCES[path]
    assert "nothing follows '-'" in shape(path, old, old.replace("a - b", "a -")).broken


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "class Box[T = int]:\n    pass\n"),
        ("a.py", "type Pair[T = int] = tuple[T, T]\n"),
        ("a.py", "greeting = t'hello {name}'\n"),
        ("a.py", "try:\n    f()\nexcept A, B, C:\n    pass\n"),
        ("a.py", 'text = f"{row["name"]} {"\\n".join(rest)}"\n'),
        ("a.py", "lazy import json\nlazy from os import path\n"),
        ("a.py", "flat = [*row for row in rows]\n"),
        ("a.py", 'print "a", 0777, 10L, `b`, ur"c"\nexec "d" in e\nif a <> b: raise E, "f"\n'),
        ("a.py", "def f(a, (b, c)):\n    print >>log, a\n"),
        ("a.py", "if a:\n\tb = 1\n        c = 2\n"),
        ("a.py", "async = True\nf(async=async)\n"),
        ("a.py", "{% if cli %}\nimport click\n{% endif %}\n"),
        ("a.py", "from {{ package }} import main\n"),
        ("a.py", "{# Rendered once. #}\nimport os\n"),
        ("a.py", "{% with a = 1 %}\nimport os\n{% endwith %}\n"),
        ("a.py", "class {{ name.title() }}:\n    pass\n"),
        ("a.c", "#define BEGIN {\nint f(void) BEGIN return 1; }\n"),
        ("a.c", "#ifdef A\nint f(int a) {\n#else\nint f(void) {\n#endif\n  return 1;\n}\n"),
        ("a.c", "API(int) f(void) NOTHROW { each(a, int *, +) { g('{'); } }\n"),
        ("a.cpp", 'auto s = R"x(")x"; EXPORT class API B : A { using A::operator =; } 1\'0;\n'),
        ("a.js", "// @flow\nconst a: ?{| b: 1 |} = /[(']/.test(c) |> f(%);\n"),
        ("a.js", "import defer * as a from 'a';\nconst b = 'c = ;';\n"),
        ("a.rs", "gen fn f<'a>() { let c = '{'; let s = r#\"\"(\"#; yield become c; }\n"),
        ("a.rb", "text = <<~END\n  it's (\nEND\nwords = %w[a ( b]\n"),
        ("a.rb", "def f(a) = a\ndef g = puts <<~A\n  if only\nA\nf 1 \\\n  if g\n"),
        ("a.php", "<p>it's (<?php if ($a) { ?> b <?php } ?>\n"),
    ],
)
def test_valid_code_that_a_parser_may_not_know_is_not_broken(path, text):
    assert syntax_flaw(path, text) == ""
    assert shape(path, None, text).broken == ""
    assert shape(path, "a = 1;\n", "a = 1;\n" + text).broken == ""
