# Sourced by .ci/run, as root on Debian: the demo's sandbox, and a second server for the chat engine.

if ! type bwrap >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=300 \
        --no-install-recommends bubblewrap >/dev/null
fi

# Not on PATH, where its libraries' programs would hide the system's.
export AGENTTTC_TEST_LLAMA_SERVER=/opt/llama.cpp/bin/llama-server
if [ ! -x "$AGENTTTC_TEST_LLAMA_SERVER" ]; then
    micromamba create --quiet --yes --prefix /opt/llama.cpp --override-channels \
        --channel conda-forge 'llama.cpp=9222=cpu*' >/dev/null
fi
