"""Shell scripts for SWE-smith, where one image holds a sound repository and a branch for each bug.

A row's `patch` makes the bug, and the tests that it breaks are in the repository already.
"""

import base64
import gzip
import re
import shlex
from collections.abc import Iterable

from agentttc.harness.tasks import Task

_TEST_FILE = re.compile(r"(^|/)(tests?/|testing/|test[^/]*$|[^/]*_tests?\.py$)")

# A branch may end with a commit that deletes tests. Published images lack some branches, which
# SWE-smith fetches; with no network, the row's patch gives the same files.
_CHECK_OUT = """\
set -e
for branch in refs/remotes/origin/{name} refs/heads/{name}; do
  if bug=$(git rev-parse --quiet --verify $branch); then break; fi
done
if [ -n "$bug" ]; then
  if [ "$(git log -1 --format=%s $bug)" = 'Remove F2P Tests' ]; then bug=$bug~; fi
  git checkout --quiet --detach $bug
else
  git update-index -q --refresh || true
  echo {patch} | base64 -d | gzip -d | git apply --index
fi
git update-ref refs/agentttc/tests $(git write-tree)
for file in {hidden}; do git --literal-pathspecs rm -qf --ignore-unmatch -- "$file"; done
find . -type d '(' -name __pycache__ -o -name .pytest_cache ')' -prune -exec rm -r {{}} +
"""

# Every earlier commit and every other branch holds the fix.
_FORGET = """\
sound=$(git rev-parse HEAD)
export GIT_{AUTHOR,COMMITTER}_{NAME=agentttc,EMAIL=agentttc@localhost,DATE='946684800 +0000'}
start=$(git commit-tree -m 'Initial commit' $(git write-tree))
git update-ref --no-deref HEAD $start
git for-each-ref --format='option no-deref%0adelete %(refname)' | git update-ref --stdin
git checkout --quiet -b main
rm -rf .git/*_HEAD .git/logs .git/info/refs
git gc --quiet --prune=now
if git cat-file -e $sound 2>/dev/null; then echo 'Its history cannot be deleted.'; exit 1; fi
"""

_TEST = """\
#!/bin/bash
set -uxo pipefail
cd /testbed
if [ -e /opt/miniconda3/envs/testbed ]; then source /opt/miniconda3/bin/activate testbed; fi
git --literal-pathspecs ls-tree -rz --name-only refs/agentttc/tests -- {restored} |
  xargs -0r git --literal-pathspecs checkout refs/agentttc/tests --
: '>>>>> Start Test Output'
pytest --disable-warnings --color=no --tb=no -rpxfE {files}
: '>>>>> End Test Output'
"""


def check_out_bug(task: Task) -> str:
    """Leaves the bug in the files, and takes out the tests that show it."""
    patch = base64.b64encode(gzip.compress(task.patch.encode(), mtime=0)).decode()
    hidden = shlex.join(_only_tests(task, task.FAIL_TO_PASS))
    return _CHECK_OUT.format(name=task.instance_id, patch=patch, hidden=hidden)


def prepare_for_agent(task: Task) -> str:
    return check_out_bug(task) + _FORGET


def eval_script_of(task: Task) -> str:
    tests = task.FAIL_TO_PASS + task.PASS_TO_PASS
    # With no path at all, git would put every file back.
    restored = shlex.join(_only_tests(task, tests) or [".git"])
    return _TEST.format(restored=restored, files=shlex.join(_files_of(tests)))


def _files_of(tests: Iterable[str]) -> list[str]:
    return sorted({test.partition("::")[0] for test in tests if "::" in test})


def _only_tests(task: Task, tests: Iterable[str]) -> list[str]:
    """A doctest's file is also code, and the file that holds the bug must stay to be fixed."""
    files = filter(_TEST_FILE.search, _files_of(tests))
    return [file for file in files if f"\n+++ b/{file}" not in task.patch]
