"""What a copy gets from outside the project: toolchains, read-only, and harmless variables."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agentttc.evidence.copies.bubblewrap import PROGRAMS
from agentttc.secrets import known_secrets

_PASSED_ON = re.compile(
    r"LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|LD_LIBRARY_PATH|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH"
    r"|DJANGO_SETTINGS_MODULE|(?:PY|RB)ENV_(?:ROOT|VERSION)|NODE_PATH|JAVA_HOME|GO(?:ROOT|PATH)"
    r"|(?:CARGO|RUSTUP|GEM)_HOME|GEM_PATH|RUSTUP_TOOLCHAIN"
)
_ENVIRONMENTS = (".venv", "venv", "env")
_PROGRAM_FOLDERS = ("bin", "sbin", "shims")
# Never a whole installation: ~/.cargo holds credentials, and ~/.local/share holds keyrings.
_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
# More parts, of an installation that has the key.
_MORE_PARTS = {
    "conda-meta": ("share", "ssl"),
    "shims": ("shims", "version", "versions", "installs", "plugins", "pyenv.d", "rbenv.d"),
    "pkg/tool": ("pkg", "src", "go.env", "VERSION"),
    "jmods": ("conf", "release"),
    "bin/cargo": ("registry",),
}
# What toolchains keep in the home folder, and no PATH leads to.
_IN_HOME = (".rustup/toolchains", ".rustup/settings.toml", "go/pkg/mod", ".m2/repository")
_MOST_LINKS = 8


def variables_for(project: Path, own: Mapping[str, str]) -> dict[str, str]:
    """A few of this process's, with the project's virtual environment active, and then `own`."""
    secrets = known_secrets()
    variables = {
        name: value
        for name, value in os.environ.items()
        if _PASSED_ON.fullmatch(name) and not any(secret in value for secret in secrets)
    }
    path = os.get_exec_path()
    if environment := _environment_of(project):
        variables["VIRTUAL_ENV"] = str(environment)
        path.insert(0, str(environment / "bin"))
    # An editor tool's call is carried out by python3, which the project itself may not need.
    path.append(os.path.dirname(os.path.realpath(sys.executable)))
    # A copy gets an empty folder there. A user who has no home has the root for one.
    home = str(Path.home()).rstrip("/") or "/tmp"
    return variables | {"PATH": os.pathsep.join(path), "HOME": home, **own}


def toolchains_for(project: Path, path: str) -> list[Path]:
    """The folders and files that the programs on `path` need, outside the system and project."""
    folders = [Path(folder) for folder in path.split(os.pathsep) if os.path.isabs(folder)]
    for name in "python3", "python", "node":
        if program := shutil.which(name, path=path):
            folders += [hop.parent for hop in _hops(Path(program))]
    folders += [folder.resolve() for folder in folders]
    home = Path.home()
    installations = {folder.parent for folder in folders if folder.name in _PROGRAM_FOLDERS}
    # ~/bin holds a person's own scripts. The parts of one in the project may link anywhere.
    kept = [each for each in installations - {home} if not is_inside(each.resolve(), [project])]
    found = [part for installation in kept for part in parts_of(installation)]
    found += [home / name for name in _IN_HOME if os.path.exists(home / name)]
    return [part for part in found if not holds_home(part) and not is_inside(part, [project])]


def parts_of(installation: Path) -> list[Path]:
    has = os.path.exists  # Unlike Path.exists, it takes a folder that we may not enter for a no.
    more = [part for key, parts in _MORE_PARTS.items() if has(installation / key) for part in parts]
    parts = [installation / name for name in (*_PARTS, *more)]
    return [part for part in parts if has(part) and not is_inside(part, map(Path, PROGRAMS))]


def git_folders_of(project: Path) -> list[Path]:
    """Where a worktree or a submodule keeps its history, without which git refuses to run."""
    with suppress(OSError, ValueError):
        named = (project / ".git").read_text().removeprefix("gitdir:").strip()
        own = shared = (project / named).resolve()
        if (own / "commondir").is_file():
            shared = (own / (own / "commondir").read_text().strip()).resolve()
        is_history = (own / "HEAD").is_file() and (shared / "objects").is_dir()
        if is_history and own.is_relative_to(shared):
            return [shared]
    return []


def holds_home(folder: Path) -> bool:
    return Path.home().resolve().is_relative_to(folder.resolve())


def is_inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _environment_of(project: Path) -> Path | None:
    """None if the user has activated one, other than that in which agentttc is installed."""
    if Path(os.getenv("VIRTUAL_ENV") or sys.prefix) != Path(sys.prefix):
        return None
    found = (project / name for name in _ENVIRONMENTS)
    return next((each for each in found if os.path.isfile(each / "pyvenv.cfg")), None)


def _hops(program: Path) -> Iterator[Path]:
    """Each name by which a program is reached, as from a virtual environment to its Python."""
    for _ in range(_MOST_LINKS):
        yield program
        if not program.is_symlink():
            break
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))
    with suppress(OSError, ValueError):  # An environment that copied its Python still needs it.
        settings = (program.parents[1] / "pyvenv.cfg").read_text()
        if home := re.search(r"(?m)^home *= *(/.*)", settings):
            yield Path(home[1].strip(), program.name)
