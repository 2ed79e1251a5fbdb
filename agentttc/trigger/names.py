"""What a path's spelling says about it, for when the conversation says nothing."""

import posixpath
import re
from collections.abc import Sequence

_SYSTEM = re.compile(
    r"/(?:tmp|var(?!/www)|dev|proc|sys|etc|run|s?bin|lib\d*|private|usr(?!/src)|outputs?|memories)(?:/|$)"
    r"|/(?:root|home/[^/]+|Users/[^/]+)/\."
    r"|.*(?:/(?:site|dist)-packages|/(?:mini|ana)?conda\d?|/miniforge\d?)/"
)
_ROOT = re.compile(
    r"/(?:workspaces?/(?:[^/]+__[^/]+|repo|testbed)|(?:root|home/[^/]+|Users/[^/]+)/[^/]+"
    r"|(?:usr/src|opt|srv|mnt)/[^/]+|[^/]+)(?:/|$)"
)
_BARE_ROOT = re.compile(r"/(?:testbed|repo|app|workspace)")
_GENERATED = re.compile(
    r"(?:^|/)(?:\.git|__pycache__|\.\w+_cache|\.tox|\.?venv|node_modules|_build\w*|[^/]*\.egg-info"
    r"|htmlcov)(?:/|$)|^(?:build|dist|target|out|output|logs?)(?:/|$)"
    r"|\.(?:log|out|pyc|rej|tmp|temp|new|fixed|patched|swp|patch|diff|sqlite3?|db|so|o)$"
    r"|(?:^|/)patch\.txt$|\.py\.(?!in$|tm?pl|template|j2|jinja)\w+$"
)
_BACKUP = re.compile(
    r"\.(?:bak|bk|bkp|backup|orig|original|old|save|saved)[\w.-]*$(?<!\.py)|~$"
    r"|[_.-](?:bak|backup|orig|original)\d*(?:\.\w+)?$|^(?:backup|orig|original)[_.]"
)
_SOURCE = re.compile(
    r"\.(?:py[ixw]?|pxd|[cm]?[jt]sx?|go|rs|java|kt|scala|[ch](?:pp|xx|c|h)?|cs|rb|php|swift|sh|lua"
    r"|vue|s?css|sql|rst|md|toml|cfg|ini|ya?ml)$"
)
_PROJECT_FILE = re.compile(
    r"setup\.(?:py|cfg)|pyproject\.toml|tox\.ini|noxfile\.py|manifest\.in|requirements[\w.-]*\.txt"
    r"|(?:readme|changes|changelog|history|news|authors|contributing|license)(?:\.\w+)?"
    r"|makefile|dockerfile|cmakelists\.txt|package\.json|tsconfig\.json|cargo\.toml|go\.mod"
    r"|pom\.xml|build\.gradle|gemfile|\.gitignore|\.pre-commit-config\.yaml|solution\.\w+"
)
_PROJECT_FOLDERS = frozenset(
    {"src", "lib", "tests", "test", "testing", "pkg", "cmd", "internal", "changelog", ".github"}
)


def _any_word(*choices: str) -> re.Pattern[str]:
    """Matches a whole word of a name, between punctuation or digits."""
    return re.compile(f"(?<![a-z])(?:{'|'.join(choices)})(?![a-z])")


_THROWAWAY = _any_word("repro|reproduc(?:e|er|tion|ing)|scratch|mwe|mcve")
_TRIAL = _any_word("debug|verify|verification|tmp|temp|bug|issue|demo|minimal|poc|quick|fix")
_PROBE = _any_word(
    "tests?|testing|check|validate|inspect|investigate|explore|analy[sz]e|trace|probe",
    "debug|verify|demo|bug|issue|bench|benchmark",
)
_HELPER = _any_word("fixed|fixer|patch|patched|apply|modify|backup|orig|original")
# Names that agents give to new files, and that a file in a project might have too.
_CASUAL = _any_word(
    "update|edit|replace|replacement|insert|new|old|run|try|script|snippet|simple|final|notes",
    "example|sample|dummy|fake|foo|bar|my|mod|module|output|out|results?|summary|conftest",
    r"^my(?!py|sql)\w+|^test\w+|^[a-z]\d*(?=\.)",
)
_TRIAL_FOLDER = re.compile(
    r"^(?:my|test|tmp|temp|demo|dummy)[_-]?(?:app|proj|site|doc|dir|case|env)"
    r"|^(?:tmp|temp|test|demo|bug|issue)(?:[_\d-]|$)(?<!^test)|^(?:sandbox|playground|backups?)$"
)
_CASUAL_FOLDER = re.compile(r"^(?:proj|project|polls|app\d|app_\w)$|_(?:app|proj|project|test)$")
# A project that needs these has them already, so a new one starts a trial app or a trial manual.
_TRIAL_APP_FILE = re.compile(
    r"(?:[^/]+/){0,2}(?:(?:settings|conf|manage)\.py|index\.rst)"
    r"|(?:[^/]+/)?(?:models|urls|apps)\.py|(?:admin|forms|views)\.py"
)
_UNKNOWN_PART = re.compile(r"\$(?!\w*(?:tmp|temp(?!l)))\w*")
_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|testing|specs?|__tests__)/")


def relative(path: str, roots: Sequence[str] = ()) -> str:
    """`path` from the project's root. It stays absolute if it lies outside."""
    for root in roots:
        if (path + "/").startswith(root.rstrip("/") + "/"):
            return path[len(root.rstrip("/")) + 1 :] or "."
    if path == ".." or path.startswith("../"):
        path = posixpath.normpath("/testbed/" + path)
    if roots or _SYSTEM.match(path) or not (usual := _ROOT.match(path)):
        return path
    return path[usual.end() :] or ("." if _BARE_ROOT.match(path) or "__" in path else path)


def is_generated(path: str) -> bool:
    return bool(_GENERATED.search(path))


def is_backup(path: str) -> bool:
    return bool(_BACKUP.search(posixpath.basename(path).lower()))


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def is_test(path: str) -> bool:
    return bool(_TEST_FOLDER.search(path))


def is_project_file(path: str) -> bool:
    """Files that projects keep at their root."""
    return bool(_PROJECT_FILE.fullmatch(path.lower()))


def is_project_folder(path: str) -> bool:
    return path in _PROJECT_FOLDERS


def is_throwaway_script(path: str) -> bool:
    """Named as a script that looks into a problem, not as one that fixes it."""
    name = posixpath.basename(path).lower()
    fixes = name.startswith(("fix", "apply", "patch", "update", "add"))
    return not fixes and bool(_THROWAWAY.search(name) or _PROBE.search(name))


def is_scratch(path: str, exists: bool) -> bool:
    """Whether the name is a scratch file's. It takes more to say so of a file that `exists`."""
    path = _UNKNOWN_PART.sub("$", path.lower())
    top, *below = path.split("/")
    if _THROWAWAY.search(path) or path.startswith(("$tmp", "$temp")):
        return True
    if not exists and _TRIAL_APP_FILE.fullmatch(path):
        return True
    if not below:
        signs = (_TRIAL, _PROBE, _HELPER) if exists else (_TRIAL, _PROBE, _HELPER, _CASUAL)
        return any(sign.search(top) for sign in signs) and not is_project_file(top)
    if _TRIAL_FOLDER.search(top):
        return True
    if exists:
        return False
    if _TRIAL.search(top) or _CASUAL_FOLDER.search(top):
        return True
    if is_test(path):
        return any(map(_TRIAL.search, below))
    return below[-1].startswith(("test_", "debug_", "verify_", "tmp_", "temp_")) and ".py" in path
