import asyncio

from agentttc import SetupError
from agentttc.evidence.copies.folder_copies import FolderCopies
from agentttc.evidence.copies.settings import FolderSettings
from tests.needs import need

BUGGY = "def add(a, b):\n    return a - b\n"
FIXED = BUGGY.replace("-", "+")
FIX = "sed -i 's/a - b/a + b/' calc.py"


def copies_of(project, **settings):
    try:
        return FolderCopies(FolderSettings(path=project, **settings))
    except SetupError as error:
        return need(False, str(error))


def tried(copies, *scripts, timeout=30, deadline=60):
    scripts = [[script] if isinstance(script, str) else script for script in scripts]
    return asyncio.run(copies.try_each(scripts, timeout, deadline))


def output_of(copies, command):
    return tried(copies, command)[0].results[0].output
