# Sourced by .ci/run, as root on Debian: installs and starts what the harness tests need.
# The daemon is our own, with no bridge and no iptables rules, so it leaves the host's network alone.

docker_run_dir=/run/agentttc-docker
export DOCKER_HOST=unix://$docker_run_dir/docker.sock

if ! type dockerd mmdebstrap docker-registry chromium >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=300 \
        --no-install-recommends docker.io mmdebstrap docker-registry chromium >/dev/null
fi

if ! docker info >/dev/null 2>&1; then
    # Reuse nothing of a former daemon's: its pid files may name live, unrelated processes, and
    # its exec root may still hold mounts.
    mkdir -p "$docker_run_dir"
    rm -f "$docker_run_dir/pid" "$docker_run_dir/docker.sock"
    setsid dockerd --host "$DOCKER_HOST" --data-root /var/lib/agentttc-docker \
        --exec-root "$(mktemp -d -p "$docker_run_dir" XXXX)" --pidfile "$docker_run_dir/pid" \
        --bridge=none --iptables=false --ip-forward=false --ip-masq=false \
        </dev/null >"$docker_run_dir/log" 2>&1 &
    if ! timeout 90 bash -c 'until docker info >/dev/null 2>&1; do sleep 0.5; done'; then
        cat "$docker_run_dir/log" >&2
        return 1
    fi
fi
