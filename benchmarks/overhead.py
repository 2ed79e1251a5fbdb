"""What the model class adds to a routine step, and to start-up, beside mini's stock class.

The server is scripted and answers at once, from its own process. Its work is in every arm's
time, and ours asks it for more: a stream with logprobs.
"""

import http.client
import json
import multiprocessing
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import orjson
from common import argument_parser, print_figures, print_table

from rig.scripted import MODEL, Reply, Scripted

os.environ |= {"MSWEA_SILENT_STARTUP": "1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}

CHARACTERS_PER_TOKEN = 4
REPLY = Reply(
    reasoning="The traceback points at the parser, so I should see how it treats this case. " * 5,
    command="cd /testbed && grep -rn 'def parse_header' src/ | head -20",
)


def serve(urls):
    with Scripted(lambda body: REPLY, record=False) as server:
        urls.put(server.url)
        signal.pause()


def history_of(tokens):
    """An agent's turns, each with about 1,000 tokens of source code as its observation."""
    rng = random.Random(0)
    source = Path(statistics.__file__).read_text()
    messages = [{"role": "user", "content": "Fix the bug."}]
    for turn in range(tokens // 1000):
        arguments = json.dumps({"command": f"sed -n {turn},{turn + 90}p src/parser.py"})
        call = {"id": f"c{turn}", "type": "function"}
        call["function"] = {"name": "bash", "arguments": arguments}
        start = rng.randrange(len(source) // 2)
        output = source[start : start + 1000 * CHARACTERS_PER_TOKEN]
        messages.append({"role": "assistant", "content": "Let me look.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return messages


def arms_for(url, log):
    from minisweagent.models.litellm_model import BASH_TOOL, LitellmModel

    from agentttc.adapters.mini import TTCModel

    connection = http.client.HTTPConnection(urlsplit(url).netloc)

    def bare(messages):  # As lean as a call gets: one kept socket, and the fastest JSON.
        body = orjson.dumps({"model": MODEL, "messages": messages, "tools": [BASH_TOOL]})
        connection.request("POST", "/v1/chat/completions", body)
        return orjson.loads(connection.getresponse().read())

    config = {"model_name": f"hosted_vllm/{MODEL}", "cost_tracking": "ignore_errors"}
    config["model_kwargs"] = {"api_base": url}
    ours = TTCModel(**config, ttc={"log": log, "engine": "chat"})
    return {"bare": bare, "agentttc": ours.query, "stock": LitellmModel(**config).query}


def median_ms(arms, argument, rounds):
    times = {name: [] for name in arms}
    for _ in range(rounds + 1):
        for name, call in arms.items():
            start = time.perf_counter()
            call(argument)
            times[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(each[1:]) for name, each in times.items()}


def importer(module):
    return lambda _: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)


def main():
    quick = argument_parser(__doc__).parse_args().quick
    urls = multiprocessing.Queue()
    server = multiprocessing.Process(target=serve, args=[urls], daemon=True)
    server.start()
    with tempfile.TemporaryDirectory() as folder:
        arms = arms_for(urls.get(), Path(folder) / "log.jsonl")
        steps = {n: median_ms(arms, history_of(n), 50 if quick else 300) for n in (2000, 100_000)}
    server.kill()
    modules = {"agentttc": "agentttc.adapters.mini", "stock": "minisweagent.models.litellm_model"}
    imports = median_ms({k: importer(v) for k, v in modules.items()}, None, 3 if quick else 7)

    rows = [(f"step, {n}-token history", *ms.values()) for n, ms in steps.items()]
    print_table("Median ms", ["", *arms], [*rows, ("start and import", "", *imports.values())])
    long = steps[100_000]
    print_figures(
        {
            "routine_added_ms": round(long["agentttc"] - long["bare"], 2),
            "stock_added_ms": round(long["stock"] - long["bare"], 2),
            "import_share": round(imports["agentttc"] / imports["stock"], 3),
        }
    )


if __name__ == "__main__":
    main()
