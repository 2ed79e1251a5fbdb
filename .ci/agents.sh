# Sourced by .ci/run, as root on Debian: the real agents that `agentttc launch` is tested with.
# mini comes with the `dev` extra.

agents=/opt/agents
export AGENTTTC_TEST_AGENTS=$agents/bin
mkdir -p "$agents"/{bin,npm}

if ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null; then
    [ -x "$agents/node/bin/node" ] || micromamba create --quiet --yes --prefix "$agents/node" \
        --override-channels --channel conda-forge nodejs=22 >/dev/null
    ln -sf "$agents"/node/bin/{node,npm} "$agents/bin"
fi

if [ ! -x "$agents/bin/qwen" ]; then
    # The packages' own scripts would only link the programs, as we do here.
    PATH=$agents/bin:$PATH npm install --prefix "$agents/npm" --silent --ignore-scripts \
        @openai/codex@0.177.4 @anthropic-ai/claude-code@2.1.358 opencode-ai@1.19.5 \
        @qwen-code/qwen-code@0.15.10
    ln -sf "$agents"/npm/node_modules/{@anthropic-ai/claude-code-linux-x64/claude,opencode-linux-x64/bin/opencode,.bin/codex,.bin/qwen} \
        "$agents/bin"
fi

for tool in aider:aider-chat==0.86.2 uvx:uv; do
    if [ ! -x "$agents/bin/${tool%:*}" ]; then
        python3 -m venv "$agents/${tool%:*}"
        "$agents/${tool%:*}/bin/pip" install --quiet "${tool#*:}"
        ln -sf "$agents/${tool%:*}/bin/${tool%:*}" "$agents/bin"
    fi
done
