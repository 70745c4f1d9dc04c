"""What /metrics says."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from woodlot_server.core.counters import BOUNDS, Counters
from woodlot_server.jobs.schemas import Status

LABELS = ("method", "route", "status")
BUCKETS = (*map(str, map(float, BOUNDS)), "+Inf")
MEANINGS = {
    "predicted_rows": "Rows predicted in requests, in any protocol.",
    "model_loads": "Models read into memory. A steady rise means that the cache is too small.",
}


@dataclass
class Metrics:
    counters: Counters
    jobs: tuple[dict[str, int], float] | None  # as `count_jobs` gives them; None while the database is down

    def collect(self) -> Iterator[Metric]:
        totals, timings = self.counters.totals()
        requests = CounterMetricFamily("woodlot_requests", "Requests answered.", labels=LABELS)
        seconds = HistogramMetricFamily("woodlot_request_seconds", "Time to answer.", labels=LABELS)
        for timing in timings:
            labels = (timing.method, timing.route, str(timing.status))
            requests.add_metric(labels, timing.counts[-1])
            seconds.add_metric(labels, list(zip(BUCKETS, timing.counts, strict=True)), timing.seconds)
        yield from (requests, seconds)
        for name, total in totals.items():
            yield CounterMetricFamily(f"woodlot_{name}", MEANINGS[name], total)
        yield GaugeMetricFamily("woodlot_database_up", "1 if the database answers.", self.jobs is not None)
        if self.jobs:
            counts, waited = self.jobs
            jobs = GaugeMetricFamily("woodlot_jobs", "Jobs in the database.", labels=["status"])
            for status in get_args(Status):
                jobs.add_metric([status], counts.get(status, 0))
            yield jobs
            yield GaugeMetricFamily("woodlot_queue_wait_seconds", "Age of the oldest queued job.", waited)
