"""Prints, as JSON, a command for the test file that is nearest to each changed file.

Its argument is JSON too: each changed path, with the names that change in it. This runs in the
sandbox, on a Python that may be as old as 3.5, with only the standard library.
"""

import json
import math
import os
import re
import sys
from shlex import quote

NOT_SEARCHED = re.compile(r"\..*|node_modules|vendor|target|build|dist|venv|site-packages")
TEST_FILE = re.compile(
    r"(?:^|/)(?:test_[^/]*\.(?:py|rb)|tests\.py|[^/]*_(?:test|spec)\.(?:py|go|rb)"
    r"|[^/]*\.(?:test|spec)\.[cm]?[jt]sx?|[^/]*Test\.(?:java|php)|[^/]*\.t)$"
    r"|(?:^|/)(?:tests?|__tests__)/[^/]*\.(?:[cm]?js|ts|rs)$"
)
CASE = re.compile(r"def test|func Test|#\[test|@Test|function test|\b(?:it|test|ok|is)[ (]")
IMPORTS = re.compile(r"^\s*(?:from \S+ import \([^)]*|(?:from|import|use|require)\b.*)", re.M)
FAMILIES = {"jsx": "js", "mjs": "js", "cjs": "js", "ts": "js", "tsx": "js", "t": "pm", "pl": "pm"}
VAGUE = {"test", "spec", "src", "lib", "main", "core", "base", "init", "index", "util", "mod"}
MOST_FILES, MOST_READ, MOST_CHARACTERS = 200000, 4000, 500000
# A sandbox keeps only the end of long output, and tracebacks would push the names out of it.
VERDICTS = " 2>&1 | grep -aE '^(FAIL|ERROR|Ran |OK)'"


def family(path: str) -> str:
    extension = path.rpartition(".")[2]
    return FAMILIES.get(extension, extension)


def words(path: str) -> "set[str]":
    """Cut short, so that `deletion` meets `delete`."""
    found = re.findall(r"[A-Z]?[a-z]{2,}", os.path.splitext(path)[0])
    return {word[:5] for word in (w.lower().rstrip("s") for w in found) if word not in VAGUE}


def read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read(MOST_CHARACTERS)
    except OSError:
        return ""


def test_files() -> "list[str]":
    found, seen = [], 0
    for folder, folders, files in os.walk("."):
        folders[:] = sorted(name for name in folders if not NOT_SEARCHED.fullmatch(name))
        paths = (os.path.join(folder, name)[2:] for name in sorted(files))
        found += [path for path in paths if TEST_FILE.search(path)]
        seen += len(files)
        if seen > MOST_FILES:
            break
    return found


def by_name(test: str, source: str) -> float:
    folder, name = os.path.split(source)
    own = words(name) or words(os.path.basename(folder))
    beside = re.sub(r"/?(?:tests?|__tests__)$", "", os.path.dirname(test)) == folder
    same = bool(own) and own in (words(os.path.basename(test)), words(test))
    # The top folder is the whole package, which tells no test from another.
    packages = words(folder.partition("/")[2])
    shared = min(2, len(packages & words(os.path.dirname(test))))
    namesake = any(words(part) and words(part) <= packages for part in test.split("/")[:-1])
    return 3 * same + 2 * bool(own & words(test)) + 4 * beside + 1.5 * shared + 3 * namesake


def by_content(text: str, source: str, names: "list[str]") -> float:
    imports = " ".join(IMPORTS.findall(text))
    module = re.sub(r"^(?:src|lib)/|(?:/__init__)?\.\w+$", "", source).replace("/", ".")
    public = [
        re.compile(r"\b" + name + r"\b") for name in names if name in text and name[:2] != "__"
    ]
    mentions = sum(len(name.findall(text)) for name in public)
    imported = (module in imports) + any(name.search(imports) for name in public)
    return 2 * imported + math.log10(1 + mentions)


def nearest(source: str, names: "list[str]", tests: "list[str]") -> str:
    named = sorted((by_name(t, source), t) for t in tests if family(t) == family(source))
    best, found = 0.0, ""
    for points, test in named[-MOST_READ:]:
        text = read(test)
        points += by_content(text, source, names)
        points += 3 * any(
            name.lower() in test.replace("_", "").lower() for name in names if name[:1].isupper()
        )
        if points < 2 or points + 6 < best:
            continue
        # A file with few tests is a poor net, however near it is, and a vast one is too slow.
        cases = len(CASE.findall(text))
        points += 2 * math.log10(min(cases or 1, 100)) - 2 * (cases > 250)
        if cases and points > best:
            best, found = points, test
    return found


def python_command(test: str) -> str:
    python = "$(command -v python || echo python3)"
    module = os.path.splitext(test)[0].replace("/", ".")
    if test.startswith("tests/") and "--parallel" in read("tests/runtests.py"):
        return python + " tests/runtests.py --parallel 1 " + quote(module[6:]) + VERDICTS
    if os.path.exists("manage.py"):
        return python + " manage.py test --noinput " + quote(module) + VERDICTS
    other = python + " -m unittest " + quote(module) + VERDICTS
    if os.path.exists("bin/test"):
        other = python + " bin/test " + quote(test)
    has_pytest = python + " -c 'import _pytest' 2>/dev/null"
    pytest = python + " -m pytest -q --tb=no -rfE -p no:cacheprovider " + quote(test)
    return "if " + has_pytest + "; then " + pytest + "; else " + other + "; fi"


def command_for(test: str) -> str:
    stem, kind = os.path.splitext(os.path.basename(test))[0], family(test)
    if kind == "py":
        return python_command(test)
    if kind == "go":
        return "go test " + quote("./" + os.path.dirname(test))
    if kind == "rs":
        return "cargo test --offline --no-fail-fast --test " + quote(stem)
    if kind == "java":
        maven = os.path.exists("pom.xml")
        return ("mvn -o test -Dtest=" if maven else "./gradlew --offline test --tests ") + quote(
            stem
        )
    programs = {"php": "vendor/bin/phpunit", "pm": "prove -l", "js": "node --test"}
    programs["rb"] = "bundle exec rspec" if stem.endswith("_spec") else "ruby -Ilib -Itest"
    for runner in ("mocha", "jest", "vitest run"):
        if os.path.exists("node_modules/.bin/" + runner.split()[0]):
            programs["js"] = "node_modules/.bin/" + runner
    return programs[kind] + " " + quote("./" + test)


def main() -> None:
    tests, chosen = test_files(), set()
    for path, names in json.loads(sys.argv[1]).items():
        chosen.add(nearest(os.path.relpath(path), names, tests))
    print(json.dumps(sorted({command_for(test) for test in chosen if test})))


if __name__ == "__main__":
    main()
