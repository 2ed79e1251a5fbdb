"""HumanEvalFix rows as tasks: what the agent can see, and what the grader accepts."""

from agentttc.harness.containers.container import Container, ContainerLimits
from agentttc.harness.grade.patch import GradingSettings, grade_patch
from agentttc.harness.tasks import Task
from rig.harness import IRRELEVANT

FIX = "    return number * 2\n"
RECORD = {
    "task_id": "Python/900",
    "declaration": "\n\ndef double(number):\n",
    "buggy_solution": "    return number + 2\n",
    "canonical_solution": FIX,
    "docstring": "Return twice the number.",
    # As in the real Python/119, whose examples begin with its fix.
    "example_test": f"{FIX}def check(double):\n    assert double(3) == 6\ncheck(double)\n",
    "test": "\n\ndef check(double):\n    assert {double(617)} == {1234}\n\ncheck(double)",
}


def test_the_agent_sees_only_the_examples_and_the_hidden_tests_decide(builder):
    recipe, row = builder["convert"](RECORD, "The record")
    task = Task(**row, image=builder["build"](recipe, builder["DEBIAN_BASE"]))

    with Container(task.image, limits=ContainerLimits(), owner="test", network=False) as container:
        check = container.run(["python", "check.py"], cwd="/testbed", timeout=30)
        files = container.run(["git", "log", "--patch"], cwd="/testbed", timeout=30)
    assert check.exit_code == 1 and "assert double(3) == 6" in check.text
    for seen in (files.text, task.problem_statement):
        assert "number + 2" in seen and "number * 2" not in seen and "617" not in seen

    fits_the_example = task.patch.replace("number * 2", "6")
    exits_early = task.patch.replace("return number * 2", "raise SystemExit")
    verdicts = [
        grade_patch(task, patch, GradingSettings(), "test").verdict.status
        for patch in (task.patch, IRRELEVANT, fits_the_example, exits_early)
    ]
    assert verdicts == ["resolved", "unresolved", "unresolved", "unresolved"]
