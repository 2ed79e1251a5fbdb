# The agentttc command, with the harness and the proxy. From the repository's root:
#   docker build -f docker/Dockerfile -t agentttc .
ARG BASE=python:3.12-slim
FROM ${BASE}

ARG EXTRAS=harness,serve
COPY . /tmp/agentttc
RUN python -m pip install --no-cache-dir "/tmp/agentttc[${EXTRAS}]" && rm -r /tmp/agentttc

WORKDIR /work
ENTRYPOINT ["agentttc"]
CMD ["--help"]
