"""What the proxy adds to a routine step beside its peers, how it bears load, and the viewer.

The upstream is scripted and answers at once. Each peer is timed if its program is found.
"""

import asyncio
import random
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import aiohttp
import orjson
from common import argument_parser, print_figures, print_table

# isort: split
from parts import proxy_servers
from parts.proxy_load import under_load
from parts.proxy_page import page_figures

from agentttc.engines.base import STREAM_INTERVAL
from rig.proxy import BASH, serving
from rig.replies import thought
from rig.scripted import MODEL, Reply

PARTS = ("latency", "load", "page")
PEERS = {
    "its_hub": ("its-iaas", proxy_servers.its_hub),
    "optillm": ("optillm", proxy_servers.optillm),
}
# Each turn holds about 1,000 tokens, at four characters a token.
TURNS = {"short": 1, "100k": 100}
REPLY_TOKENS = (30, 100, 300)
# What we ask of the upstream for a draft. Sent directly, it shows the upstream's part of our time.
DRAFT = {
    "stream": True,
    "stream_interval": STREAM_INTERVAL,
    "logprobs": True,
    "top_logprobs": 6,
    "return_tokens_as_token_ids": True,
}
_WARM_UP = 10


def routine(body: dict[str, Any]) -> Reply:
    tokens = int(body["messages"][0]["content"])  # Not a field: a peer might drop it.
    return Reply(content=thought(0, words=tokens - 18), command="grep -rn value src")


def request(turns: int, reply_tokens: int) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": str(reply_tokens)},
        {"role": "user", "content": "Fix the bug."},
    ]
    for turn in range(turns):
        function = {"name": "bash", "arguments": f'{{"command": "cat src/part_{turn}.py"}}'}
        call = {"id": f"call-{turn}", "type": "function", "function": function}
        output = "".join(f'    value_{i:03} = compute("key", {turn:4})\n' for i in range(100))
        messages.append({"role": "assistant", "content": thought(turn), "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return {"model": MODEL, "messages": messages, "tools": [BASH]}


async def medians(urls: dict[str, str], fields: dict[str, Any], rounds: int) -> dict[str, float]:
    """Milliseconds a request. The servers take turns, in a new order each round."""
    times: dict[str, list[float]] = {name: [] for name in urls}
    order = random.Random(0)
    bodies = dict.fromkeys(urls, orjson.dumps(fields)) | {"logprobs": orjson.dumps(fields | DRAFT)}
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
        for _ in range(_WARM_UP + rounds):
            for name in order.sample(list(urls), len(urls)):
                url, started = f"{urls[name]}/chat/completions", time.perf_counter()
                async with session.post(url, data=bodies[name]) as response:
                    reply = await response.read()
                times[name].append(1000 * (time.perf_counter() - started))
                assert b"grep" in reply, f"{name} answered {reply[:300]!r}"
    return {name: statistics.median(values[_WARM_UP:]) for name, values in times.items()}


def latency(folder: Path, programs: dict[str, str], rounds: int) -> dict[str, Any]:
    figures = {}
    with ExitStack() as stack:
        direct = stack.enter_context(proxy_servers.upstream(routine))
        urls = {"direct": direct, "agentttc": stack.enter_context(serving(direct, folder)).url}
        urls["logprobs"] = direct
        for name, program in programs.items():
            urls[name] = stack.enter_context(PEERS[name][1](program, direct, str(folder)))
        for history, turns in TURNS.items():
            for tokens in REPLY_TOKENS:
                times = asyncio.run(medians(urls, request(turns, tokens), rounds))
                base = times.pop("direct")
                row = {"direct": base} | {f"{name} adds": ms - base for name, ms in times.items()}
                if programs:
                    faster = min(row[f"{name} adds"] for name in programs)
                    row["share of faster peer"] = row["agentttc adds"] / faster
                case = f"{history} history, {tokens}-token reply"
                figures[case] = {name: round(value, 2) for name, value in row.items()}
    rows = [(case, *row.values()) for case, row in figures.items()]
    print_table("A routine step, median ms", ["case", *row], rows)
    return figures


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    for name, (program, _) in PEERS.items():
        parser.add_argument(f"--{name}", default=shutil.which(program), help=f"path of {program}")
    options = parser.parse_args()
    programs = {name: path for name in PEERS if (path := getattr(options, name))}
    figures: dict[str, Any] = {"peers not installed": sorted(PEERS.keys() - programs)}
    for part in options.only or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if part == "latency":
                figures[part] = latency(folder, programs, 60 if options.quick else 300)
                continue
            figures[part] = (
                under_load(folder, 10_000) if part == "load" else page_figures(folder, 500)
            )
            print_table(part, ["figure", "value"], figures[part].items())
    print_figures(figures)


if __name__ == "__main__":
    main()
