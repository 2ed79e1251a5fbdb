"""What an agent has changed in its workspace so far, in the form that is graded."""

from minisweagent import Environment

from agentttc.harness.run.testbed import Assignment

# A copy of the index takes the new files, so that the agent's `git status` stays as it was.
_DIFF = """\
index=$(mktemp) && trap 'rm -f "$index"' EXIT &&
cp -p "$(git rev-parse --git-path index)" "$index" && export GIT_INDEX_FILE=$index &&
git add --all --intent-to-add 2>/dev/null &&
git diff --binary --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/ HEAD \
  -- 2>/dev/null
"""


def current_patch(environment: Environment, task: Assignment) -> str:
    """Changed and new files, without those that git ignores. Empty if the repository is ruined."""
    result = environment.execute({"command": _DIFF}, timeout=300)  # type: ignore[call-arg]
    return str(result["output"]) if result["returncode"] == 0 else ""
