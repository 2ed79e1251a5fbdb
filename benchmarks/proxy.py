"""What the proxy adds to a routine reply's first token and whole step, its load, and the viewer.

The upstream is scripted. Each peer is timed if its program is found.
"""

import asyncio
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from common import argument_parser, print_figures, print_table

# isort: split
from parts import proxy_servers
from parts.folder_dry_runs import dry_run_figures
from parts.proxy_load import under_load
from parts.proxy_page import page_figures
from parts.proxy_requests import (
    TURNS,
    Ask,
    chat_request,
    medians,
    messages_request,
    responses_request,
)

from rig.proxy import serving
from rig.replies import thought
from rig.scripted import Reply

PARTS = ("first-token", "latency", "load", "page", "dry-runs")
PEERS = {
    "its_hub": ("its-iaas", proxy_servers.its_hub),
    "optillm": ("optillm", proxy_servers.optillm),
}
REPLY_TOKENS = (30, 100, 300)
# What we ask of the upstream for a draft. Sent directly, it shows the upstream's part of our time.
DRAFT = {"logprobs": True, "top_logprobs": 6, "return_tokens_as_token_ids": True}
_CHAT = "chat/completions"


def routine(body: dict[str, Any]) -> Reply:
    tokens = int(body["messages"][0]["content"])  # Not a field: a peer might drop it.
    return Reply(content=thought(0, words=tokens - 18), command="grep -rn value src")


def paced(body: dict[str, Any]) -> Reply:
    """Tokens come 5 ms apart, so a proxy that waits for a few of them shows it."""
    if body.get("tools"):
        return Reply(reasoning="Perhaps it is in src.", command="grep -rn value src", delay=0.005)
    return Reply(content="Perhaps it is in src.\n```bash\ngrep -rn value src\n```", delay=0.005)


def first_token(folder: Path, rounds: int) -> dict[str, Any]:
    figures = {}
    with proxy_servers.upstream(paced) as direct, serving(direct, folder) as proxy:
        for history, turns in TURNS.items():
            chat = chat_request(turns, "Be brief.")
            cases = {
                "chat": (_CHAT, chat, chat),
                "chat with no tools": (_CHAT, chat | {"tools": None}, chat | {"tools": None}),
                "responses": ("responses", responses_request(turns, "Be brief."), chat),
                "messages": ("messages", messages_request(turns, "Be brief."), chat),
            }
            for dialect, (path, own, as_chat) in cases.items():
                asks = {
                    "direct": Ask(f"{direct}/{_CHAT}", as_chat | {"stream": True}),
                    "agentttc": Ask(f"{proxy.url}/{path}", own | {"stream": True}),
                }
                times = asyncio.run(medians(asks, rounds, until=b"Perhaps"))
                figures[f"{history} history, {dialect}"] = _beside_direct(times)
    _print_rows("The first token of a routine reply, median ms", figures)
    return figures


def latency(folder: Path, programs: dict[str, str], rounds: int) -> dict[str, Any]:
    figures = {}
    with ExitStack() as stack:
        direct = stack.enter_context(proxy_servers.upstream(routine))
        urls = {"direct": direct, "agentttc": stack.enter_context(serving(direct, folder)).url}
        for name, program in programs.items():
            urls[name] = stack.enter_context(PEERS[name][1](program, direct, str(folder)))
        for history, turns in TURNS.items():
            for tokens in REPLY_TOKENS:
                body = chat_request(turns, system=str(tokens))
                asks = {name: Ask(f"{url}/{_CHAT}", body) for name, url in urls.items()}
                asks["logprobs"] = Ask(f"{direct}/{_CHAT}", body | DRAFT)
                row = _beside_direct(asyncio.run(medians(asks, rounds)))
                if programs:
                    faster = min(row[f"{name} adds"] for name in programs)
                    row["share of faster peer"] = round(row["agentttc adds"] / faster, 2)
                figures[f"{history} history, {tokens}-token reply"] = row
    _print_rows("A routine step, median ms", figures)
    return figures


def _beside_direct(times: dict[str, float]) -> dict[str, float]:
    base = times.pop("direct")
    row = {"direct": base} | {f"{name} adds": ms - base for name, ms in times.items()}
    return {name: round(ms, 2) for name, ms in row.items()}


def _print_rows(title: str, figures: dict[str, dict[str, float]]) -> None:
    header = ["case", *next(iter(figures.values()))]
    print_table(title, header, [(case, *row.values()) for case, row in figures.items()])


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
            if part == "first-token":
                figures[part] = first_token(folder, 30 if options.quick else 100)
            elif part == "latency":
                figures[part] = latency(folder, programs, 60 if options.quick else 300)
            elif part == "dry-runs":
                figures[part] = dry_run_figures(folder, 5 if options.quick else 15)
                print_table(part, ["figure", "value"], figures[part].items())
            else:
                figures[part] = (
                    under_load(folder, 10_000) if part == "load" else page_figures(folder, 500)
                )
                print_table(part, ["figure", "value"], figures[part].items())
    print_figures(figures)


if __name__ == "__main__":
    main()
