# vLLM's official image, with its entry point, and our package added. From the repository's root:
#   docker build -f docker/vllm.Dockerfile -t agentttc-vllm .
ARG BASE=vllm/vllm-openai:v0.36.0
FROM ${BASE}

COPY . /tmp/agentttc
RUN python3 -m pip install --no-cache-dir /tmp/agentttc && rm -r /tmp/agentttc
