"""The proxy's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from agentttc.log.records import StepRecord

_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.running = 0
        Gauge("agentttc_requests_running", "Chat requests now", registry=registry).set_function(
            lambda: self.running
        )

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"agentttc_{name}", description, labels, registry=registry)

        self.requests = counter("requests", "Chat requests; 499 if the client left", "status")
        self.passed_through = counter("passed_through", "Requests with no selection", "reason")
        self._steps = counter("steps", "Steps that gave a reply", "outcome")
        self._replaced = counter("drafts_replaced", "Fan-outs that a sibling won")
        self._cut = counter("searches_cut", "Fan-outs that a limit cut short", "limit")
        tokens = counter("tokens", "Tokens; decoded counts the losers' too", "kind")
        self._tokens = {kind: tokens.labels(kind) for kind in ("prompt", "reply", "decoded")}
        self._seconds = Histogram(
            "agentttc_step_seconds", "Time a step", ["outcome"], buckets=_SECONDS, registry=registry
        )

    def count(self, record: StepRecord) -> None:
        self._steps.labels(record.outcome).inc()
        self._seconds.labels(record.outcome).observe(record.seconds.total)
        for kind, tokens in self._tokens.items():
            tokens.inc(getattr(record.tokens, kind))
        if record.pool and record.pool.winner:
            self._replaced.inc()
        if record.pool and record.pool.cut:
            self._cut.labels(record.pool.cut).inc()
