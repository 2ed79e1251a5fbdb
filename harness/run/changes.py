"""What an agent has changed in its workspace so far, in the form that is graded."""

from typing import Any

from agentttc.harness.containers.changes import changes_of
from agentttc.harness.run.testbed import Assignment

# A copy of the index takes the new files, so that the agent's `git status` stays as it was.
# open_workspace has written START_HEAD, since the agent may have made commits.
_DIFF = """\
exec 2>/dev/null
index=$(mktemp) && trap 'rm -f "$index"' EXIT &&
cp -p "$(git rev-parse --git-path index)" "$index" && export GIT_INDEX_FILE=$index &&
git add --all --intent-to-add &&
git diff --binary --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/ \
  "$(git rev-parse --quiet --verify START_HEAD || echo HEAD)" --
"""


def current_patch(environment: Any, task: Assignment) -> str:
    """Changed and new files, without those that git ignores. Empty if the repository is ruined."""
    if task.kind == "plain":
        return changes_of(environment.container)
    result = environment.execute({"command": _DIFF}, timeout=300)
    return str(result["output"]) if result["returncode"] == 0 else ""
