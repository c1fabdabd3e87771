"""Workers that join and leave under load, with default settings. `make lowest` runs this on old clients."""

import pytest

from tests.kafka.deployment import WorkerProcess, wait_for
from tests.kafka.faults.actions import Traffic


@pytest.mark.slow
def test_no_record_is_skipped_when_a_second_worker_joins(deploy, bank, tmp_path):
    deployment = deploy(4, bank.model)
    traffic = Traffic(deployment, bank)

    def start():
        log = tmp_path / f"worker-{len(deployment.workers)}.log"
        deployment.workers.append(WorkerProcess([*deployment.flags, "--metrics", 0], log))
        return deployment.workers[-1]

    first = start()
    traffic.send(100)
    deployment.drain()
    with traffic.flowing(per_second=200):
        for _ in range(3):
            second = start()
            wait_for(second.owns, lambda: deployment.logs)
            second.stop()
    traffic.assert_scored_once()
    first.stop()
