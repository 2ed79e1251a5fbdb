"""Whether a task's test script needs the network. The model's code runs in it, so few get it."""

import re

# What a here-document holds is data, most often the test patch.
_NOT_RUN = re.compile(
    r"""<<-?[ \t]*(['"]?)(\w+)\1(?P<rest>[^\n]*)\n(?:.*?\n)??\t*\2$|^[ \t]*#[^\n]*""",
    re.MULTILINE | re.DOTALL,
)
_FETCHES = re.compile(
    r"""(?<![\w.-])(?:
        (?:pip[\d.]*|pipx|conda|mamba|micromamba|apt|apt-get|dnf|yum|gem|git|setup\.py)
            (?:[ \t]+-\S+)*[ \t]+(?:install|develop|download|create|update|upgrade
                                   |clone|fetch|pull|submodule)
        # These fetch what a build lacks, unasked.
        | apk|curl|wget|uv|poetry|pdm|hatch|tox|nox|npm|npx|yarn|pnpm|bun|cargo|rustup|go
        | mvn[wd]?|gradlew?|sbt|ant|cmake|composer|bundle|dotnet
    )(?=[ \t]|$)""",
    re.MULTILINE | re.VERBOSE,
)
_STAYS_LOCAL = re.compile(r"--(no-index|offline)\b")


def needs_network(script: str) -> bool:
    commands = re.split(r"[\n;&|]", _NOT_RUN.sub(r"\g<rest>", script).replace("\\\n", " "))
    return any(_FETCHES.search(each) and not _STAYS_LOCAL.search(each) for each in commands)
