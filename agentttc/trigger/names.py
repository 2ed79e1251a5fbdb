"""What a path's spelling says about it, for when the conversation says nothing."""

import posixpath
import re
from collections.abc import Sequence

_SYSTEM = re.compile(
    r"/(?:tmp|var(?!/www)|dev|proc|sys|etc|run|s?bin|lib\d*|private|usr(?!/src)|outputs?)(?:/|$)"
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
    r"|(?:^|/)patch\.txt$"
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
_PROJECT_FOLDERS = frozenset({"src", "lib", "tests", "test", "pkg", "cmd", "internal", ".github"})

# A word of a name, between punctuation or digits.
_START, _END = r"(?<![a-z])(?:", r")(?![a-z])"
_THROWAWAY = re.compile(rf"{_START}repro|reproduc(?:e|er|tion|ing)|scratch|mwe|mcve{_END}")
_TRIAL_WORDS = "debug|verify|verification|tmp|temp|bug|issue|demo|minimal|poc|quick|simple|fix"
_TRIAL = re.compile(f"{_START}{_TRIAL_WORDS}{_END}")
_PROBE_WORDS = "tests?|testing|check|validate|inspect|investigate|explore|analy[sz]e|trace|probe"
_PROBE = re.compile(f"{_START}{_PROBE_WORDS}|debug|verify|demo|bug|issue|bench|benchmark{_END}")
_LOOSE_SCRATCH = re.compile(
    f"{_START}{_TRIAL_WORDS}|{_PROBE_WORDS}|fixed|fixer|patch|patched|apply|update|modify|edit"
    "|replace|replacement|insert|new|old|run|try|script|snippet|example|sample|dummy|fake|foo|bar"
    f"|my|output|out|results?|notes|summary|final|conftest|pytest|pylintrc{_END}"
    r"|^(?:my(?!py|sql)\w+|test\w*|\w\d*)\.|^(?:settings|conf|urls|manage)\.py|^index\.rst"
)
_SCRATCH_FOLDER = re.compile(
    f"{_START}{_TRIAL_WORDS}|sandbox|playground|dummy|fake|foo|sample|example|my|backups?{_END}"
    r"|^(?:my|test|tmp|demo)(?:app|proj|site|pkg|pack|mod|doc|dir|case|lib)|^tests?_|_tests?$"
    r"|^(?:proj|project|polls|app\d|app_\w|[a-z])$|_(?:app|proj|project)$"
)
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


def is_probe(path: str) -> bool:
    """Named as a script that looks into a problem, not as one that fixes it."""
    name = posixpath.basename(path).lower()
    fixes = name.startswith(("fix", "apply", "patch", "update", "add"))
    return not fixes and bool(_THROWAWAY.search(name) or _PROBE.search(name))


def is_scratch(path: str, exists: bool) -> bool:
    """Whether the name is a scratch file's. Projects have a `debug.py` too, if deeper down."""
    *folders, name = (path := path.lower()).split("/")
    if _THROWAWAY.search(path):
        return True
    if not folders:
        return bool(_LOOSE_SCRATCH.search(name)) and not is_project_file(name)
    if _SCRATCH_FOLDER.search(folders[0]):
        return True
    if exists:
        return False
    if is_test(path):
        return bool(_TRIAL.search(name) or any(map(_TRIAL.search, folders[1:])))
    return name.startswith(("test_", "debug_", "verify_", "tmp_", "temp_")) and name.endswith(".py")
