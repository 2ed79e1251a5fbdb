"""What the docs show exists: links, import paths, commands, and settings."""

import ast
import pkgutil
import re
import shlex
import tomllib
from functools import cache

import pytest
import typer
import yaml

from agentttc import TTCConfig, load_config
from agentttc.cli import build_app
from tests.sources import PRODUCT, ROOT, imports_in

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# This looks like an import path, but is a Docker label.
NOT_IMPORTS = {"agentttc.owner"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return FENCE.sub("", page.read_text())


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(page.read_text()) if language in languages]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page, program):
    """The words after `program`, wherever a shell block or a span of code runs it."""
    shell = "\n".join(blocks(page, "sh", "bash", "console")).replace("\\\n", " ").splitlines()
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]
    for line in shell + spans:
        for command in re.split(r" (?:&&|\||>|<) ", line):
            if match := re.match(rf"(?:\$ )?(?:\w+=\S+ )*(?:{program}) (.*)", command):
                yield shlex.split(match[1], comments=True)


def options_in(words):
    return {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)}


@cache
def command_line():
    return typer.main.get_command(build_app([]))


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_every_page_is_linked_from_another():
    linked = {
        (page.parent / path).resolve()
        for page in PAGES
        for path in re.findall(r"\]\(([^)#\s]+\.md)", prose(page))
    }
    assert set(PAGES[1:]) - linked == set()


def test_the_pages_that_the_code_names_exist():
    folders = (*PRODUCT, "benchmarks", "configs", "docker", "scripts")
    files = [ROOT / "CHANGELOG.md"]
    files += [p for f in folders for kind in ("py", "yaml") for p in (ROOT / f).rglob(f"*.{kind}")]
    named = {
        (str(file.relative_to(ROOT)), path)
        for file in files
        for path in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())
    }
    assert named
    assert sorted(pair for pair in named if not (ROOT / pair[1]).exists()) == []


@each_page
def test_import_paths_resolve(page):
    paths = set(re.findall(r"(?<![\w/.-])agentttc(?:[.:]\w+)+", page.read_text()))
    for code in blocks(page, "python"):
        paths |= {name for name, _ in imports_in("", ast.parse(code))}
    broken = []
    for path in sorted(paths - NOT_IMPORTS):
        try:
            if path.startswith("agentttc"):
                pkgutil.resolve_name(path)
        except (ImportError, AttributeError) as error:
            broken.append(f"{path}: {error}")
    assert broken == []


@each_page
def test_our_commands_take_the_options_and_presets_shown(page):
    for words in commands(page, "agentttc"):
        command, rest = command_line(), list(words)
        while rest and hasattr(command, "commands") and not rest[0].startswith("-"):
            assert rest[0] in command.commands, words
            command = command.commands[rest.pop(0)]
        # What follows `--` belongs to another program.
        rest = rest[: rest.index("--")] if "--" in rest else rest
        known = {name for param in command.params for name in param.opts + param.secondary_opts}
        assert options_in(rest) <= known | {"--help"}, words
        arms = rest[rest.index("--arms") + 1].split(",") if "--arms" in rest else []
        for preset in (arm for arm in arms if not arm.endswith(".yaml")):
            load_config(preset)


@each_page
def test_scripts_exist_and_take_the_options_shown(page):
    shared = (ROOT / "benchmarks" / "common.py").read_text()
    for script, *rest in commands(page, "python3?"):
        if re.fullmatch(r"(benchmarks|docker|scripts)/[a-z_]+\.py", script):
            source = (ROOT / script).read_text() + shared
            # The start script passes its options on.
            options = set() if script == "scripts/start.py" else options_in(rest)
            # An option may be built from a table of names.
            quoted = set(re.findall(r'"(?:--)?([\w-]+)"', source))
            assert {option.removeprefix("--") for option in options} <= quoted, script
    for words in commands(page, "pytest"):
        ours = [word for word in words if word.startswith("tests/")]
        assert [path for path in ours if not (ROOT / path).exists()] == []


@each_page
def test_the_extras_shown_exist(page):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lists = re.findall(r"pip install '\.\[([\w,]+)\]'", page.read_text())
    shown = {extra for extras in lists for extra in extras.split(",")}
    assert shown <= project["optional-dependencies"].keys()


def ttc_sections(code):
    # A block may give alternatives, as one key on several lines.
    document = yaml.compose(code)
    for key, value in document.value if isinstance(document, yaml.MappingNode) else []:
        section = yaml.safe_load(yaml.serialize(value))
        if key.value == "ttc":
            yield section
        elif key.value == "model" and "ttc" in section:
            yield section["ttc"]
        elif key.value in TTCConfig.model_fields:
            yield {key.value: section}


# The guide to extending names classes of the reader's own.
@pytest.mark.parametrize("page", [p for p in PAGES if p.stem != "extending"], ids=lambda p: p.stem)
def test_the_settings_shown_are_valid(page):
    sections = [section for code in blocks(page, "yaml") for section in ttc_sections(code)]
    assert all(TTCConfig(**section).n >= 1 for section in sections)
