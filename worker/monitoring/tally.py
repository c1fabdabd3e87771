"""What a partition did since its last commit. It reaches the metrics only once that commit holds."""

from collections import Counter
from dataclasses import dataclass, field

from ccrwatch.model.scoring.shard import Scored

from ccrwatch.ingest.jit import Bytes, Floats
from ccrwatch.worker.kafka.messages.records import Parsed

_SAMPLED_A_BATCH, _SAMPLED_BATCHES = 64, 4


@dataclass
class Tally:
    scores: list[Floats] = field(default_factory=list)
    alerts: int = 0
    dead_letters: Counter[str] = field(default_factory=Counter)
    dead_bytes: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    case_scores: list[float] = field(default_factory=list)
    sample: list[Bytes] = field(default_factory=list)
    last_published_ms: int = 0

    def add(self, parsed: Parsed, scored: Scored) -> None:
        for refused in parsed.refused:
            self.dead_letters[refused.reason] += 1
            self.dead_bytes += len(refused.message)
        if parsed.messages:
            self.scores.append(scored.scores)
            self.alerts += len(scored.explanations)
            self.last_published_ms = parsed.messages[-1].timestamp()[1]
            if len(self.sample) < _SAMPLED_BATCHES:
                self.sample.append(parsed.batch.codes[:: 1 + len(parsed.batch) // _SAMPLED_A_BATCH].copy())
