# Starts vLLM, then compares the arms on it. See docs/reference/docker.md.
#   MODEL=openai/gpt-oss-120b docker compose -f docker/compose.yaml up --build
name: agentttc

# What every service on our own image shares.
x-agentttc: &agentttc
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  environment:
    - HF_TOKEN
    - VLLM_API_KEY
  depends_on:
    vllm:
      condition: service_healthy

services:
  vllm:
    build:
      context: ..
      dockerfile: docker/vllm.Dockerfile
    command: >-
      ${MODEL:?name the model in MODEL}
      --enable-scale-out --enable-prefix-caching --enable-prompt-tokens-details
      --prefix-cache-retention-interval None --scheduling-policy priority
      --enable-auto-tool-choice --tensor-parallel-size ${GPUS:-1}
      ${VLLM_FLAGS:---tool-call-parser openai}
    environment:
      - HF_TOKEN
      - VLLM_API_KEY
      - VLLM_SYSTEM_START_DATE  # Fixes the date in the prompts of gpt-oss.
      - AGENTTTC_PLUGIN=${AGENTTTC_PLUGIN:-1}
      - AGENTTTC_PROBES=${AGENTTTC_PROBES:+/work/probes}
    ports:
      - 127.0.0.1:8000:8000
    ipc: host
    volumes:
      - huggingface:/root/.cache/huggingface
      - &probes ${AGENTTTC_PROBES:-/dev/null}:/work/probes:ro
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 2h  # The first start downloads the weights.

  harness:
    <<: *agentttc
    command: >-
      run --model ${MODEL} --base-url http://vllm:8000/v1 --gpus ${GPUS:-1}
      --out runs/${RUN:-first} ${RUN_FLAGS:---slice 0:10}
    stop_grace_period: 1m
    volumes:
      # Task containers are the host's, beside this one. They get neither this socket nor a network.
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      # Docker pulls with the credentials of whoever asks, which is this container.
      - ${DOCKER_LOGIN:-/dev/null}:/root/.docker/config.json:ro
      - ../runs:/work/runs
      - *probes
      - huggingface:/root/.cache/huggingface

  proxy:
    <<: *agentttc
    profiles: [proxy]
    command: >-
      serve --upstream http://vllm:8000/v1 --host 0.0.0.0
      --log runs/proxy/selections.jsonl ${PROXY_FLAGS:-}
    environment:
      - VLLM_API_KEY
      - AGENTTTC_API_KEY  # Without one, it refuses to start.
    ports:
      - 127.0.0.1:8100:8100
    stop_grace_period: 70s
    volumes:
      - ../runs:/work/runs
      - *probes

volumes:
  huggingface:
