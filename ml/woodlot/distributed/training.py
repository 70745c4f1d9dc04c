"""Training as work for a cluster. Every worker calls `train`, whose steps share the work among the peers."""

from dataclasses import dataclass
from functools import cache

from woodlot.compute.peers import Peers
from woodlot.distributed.source import Source
from woodlot.learn.context import Progress
from woodlot.training.plan import NO_SOURCES, Sources
from woodlot.training.spec import Spec
from woodlot.training.train import Trained, train
from woodlot.training.warm import warm_up

warm_up_once = cache(warm_up)


@dataclass(frozen=True)
class ClusterTraining:
    source: Source
    spec: Spec
    sources: Sources = NO_SOURCES  # An open table does not travel, so `eval_set` stands in for its own.
    eval_set: Source | None = None

    def __call__(self, peers: Peers, n_threads: int, report: Progress) -> Trained:
        table = self.source.open_table()
        sources = self.sources._replace(eval_set=self.eval_set.open_table() if self.eval_set else None)
        warm_up_once()
        return train(table, self.spec, n_threads, report, sources, peers)
