"""One HumanEvalFix task through the model class, on real vLLM, with nothing forced.

The agent is mini's, its commands run in bubblewrap, and the prompt is the one of the recorded
pools. One task shows that the path works; it says nothing about accuracy.
"""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

from common import SHARED_DATA, argument_parser, print_figures, print_table
from minisweagent.agents.default import DefaultAgent
from minisweagent.exceptions import FormatError

from agentttc import read_log
from agentttc.adapters.demo.sandbox import bubblewrap
from agentttc.adapters.mini import TTCTextModel
from tests.rig import vllm

STEPS = 3


def row_of(file, task_id):
    with (SHARED_DATA / file).open() as lines:
        return next(row for row in map(json.loads, lines) if task_id in (None, row["task_id"]))


def attempt(url, model_name, task_id, log):
    pool = row_of("pools.jsonl", task_id)
    model = TTCTextModel(
        model_name=model_name,
        base_url=url,
        action_regex=r"```\w*\n(.*?)\n```",
        model_kwargs={"temperature": 0.8, "top_p": 0.95, "max_tokens": 260},
        ttc={"log": log},
    )
    with bubblewrap() as sandbox:
        sandbox.write("solution.py", pool["file"])
        environment = SimpleNamespace(execute=sandbox.execute, get_template_vars=dict)
        agent = DefaultAgent(model, environment, system_template="", instance_template="")
        agent.add_messages(*pool["messages"])
        while agent.n_calls < STEPS and not model.totals.fanouts:
            try:
                agent.step()
            except FormatError as error:
                agent.add_messages(*error.messages)
        tests = row_of("humanevalfix.jsonl", pool["task_id"])["test"]
        sandbox.write("check.py", f"from solution import *\n{tests}")
        print(sandbox.run("cat solution.py"))
        fixed = sandbox.execute({"command": "python3 check.py"})["returncode"] == 0
    return {"task": pool["task_id"], "fixed": fixed, **model.totals.model_dump()}


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--task", help="a task of pools.jsonl; default: the first")
    parser.add_argument("--log", type=Path, default=Path(tempfile.mkdtemp()) / "selections.jsonl")
    args = parser.parse_args()
    name = vllm.MODEL if args.quick else "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    vllm.install()
    with vllm.serve(["--block-size=32", "--max-model-len=2048"], name) as server:
        figures = attempt(server.url, name, args.task, args.log)
    rows = [
        (r.outcome, r.tokens.draft, r.tokens.decoded, r.seconds.total, r.pool and r.pool.why)
        for r in read_log(args.log)
    ]
    print_table(name, ["outcome", "draft tokens", "all tokens", "seconds", "winner"], rows)
    print_figures(figures)


if __name__ == "__main__":
    main()
