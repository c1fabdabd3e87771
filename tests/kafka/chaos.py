"""Random faults on three brokers, while raw events, labels and promotions keep coming. `make chaos` runs it.

The seed fixes the order of the faults; their timing is the machine's.
"""

import argparse
import random
import shutil
import signal
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

from confluent_kafka import ElectionType

from tests.kafka.broker import Broker
from tests.kafka.deployment import Deployment, wait_for
from tests.kafka.faults import injections
from tests.kafka.faults.actions import Traffic
from tests.kafka.raw import RawPayments, init_with_events

PARTITIONS, RAW_PARTITIONS, WORKERS, RECORDS_A_SECOND, SECONDS_A_FAULT = 6, 3, 2, 100, 20
SINGLE_STAGES = {"learner": "updates", "history": "history"}  # and a topic that only each one writes
ANY_STAGE = (
    "alerts",
    *SINGLE_STAGES.values(),
)  # the group may give a worker only the stages, and no partition
FLAGS = ("--snapshot-records", 500)


class Storm:
    def __init__(self, broker, deployment, payments, topic, seed):
        self.broker, self.deployment, self.payments = broker, deployment, payments
        self.random, self.traffic = random.Random(seed), Traffic(deployment, payments, topic=topic)
        self.scored = []
        self.workers = [deployment.start(*FLAGS) for _ in range(WORKERS)]
        self.junk = 0
        self.chances = {
            self.kill: 5,
            self.redeploy: 4,
            self.freeze: 2,
            self.crash_in_a_commit: 4,
            self.fail_a_commit: 3,
            self.kill_a_stage: 5,
            self.freeze_a_stage: 3,
            self.crash_in_a_stage: 4,
            self.freeze_in_a_commit: 3,
            self.restart_a_broker: 1,
            self.move_leaders_back: 1,
            self.promote: 1,
            self.send_junk: 1,
        }

    def strike(self):
        (fault,) = self.random.choices(list(self.chances), list(self.chances.values()))
        self.random.shuffle(self.workers)
        time.sleep(self.random.random())
        if self.scored:
            verdict = self.random.choice(["case", "cleared"])
            self.deployment.ccrwatch("label", self.scored.pop(), "--verdict", verdict)
        fault()
        for worker in self.workers:
            assert worker.process.poll() is None, f"an unplanned exit:\n{worker.log}"
        if self.random.random() < 0.5:  # or the next fault lands in this one's wake
            self.drain()
        return fault.__name__

    def drain(self):
        recent = self.traffic.delivered[-10:]
        self.deployment.drain(topic=self.traffic.topic)
        self.deployment.drain()
        self.scored = recent

    def kill(self):
        self.workers.pop().kill()
        self.workers.append(self.deployment.start(*FLAGS))

    def redeploy(self):
        self.workers.pop().stop()
        self.workers.append(self.deployment.start(*FLAGS))

    def freeze(self):
        self.workers[0].process.send_signal(signal.SIGSTOP)
        time.sleep(self.random.uniform(1, 7))  # to either side of the session's and the transaction's end
        self.workers[0].process.send_signal(signal.SIGCONT)

    def kill_a_stage(self):
        self._put_a_stage_first()
        self.workers.reverse()
        self.kill()

    def freeze_a_stage(self):
        self._put_a_stage_first()
        self.freeze()

    def crash_in_a_stage(self):
        """The doomed worker is left alone, so that the stage falls to it."""
        for worker in self.workers:
            worker.stop()
        self.crash_in_a_commit(holding=self.random.choice(list(SINGLE_STAGES.values())))
        self.workers = [self.deployment.start(*FLAGS) for _ in range(WORKERS)]

    def _put_a_stage_first(self):
        stage = self.random.choice(list(SINGLE_STAGES))
        wait_for(lambda: any(each.hosts(stage) for each in self.workers), lambda: self.deployment.logs)
        self.workers.sort(key=lambda each: not each.hosts(stage))

    def crash_in_a_commit(self, holding=ANY_STAGE):
        crash = injections.prelude(
            injections.signal_at, self.random.choice(injections.STEPS), "SIGKILL", holding
        )
        doomed = self.deployment.start(*FLAGS, prelude=crash)
        wait_for(doomed.process.poll, lambda: doomed.log)
        assert doomed.process.returncode == -signal.SIGKILL, doomed.log

    def freeze_in_a_commit(self):
        """It owns every stage, its messages lag behind its offsets, and it thaws in time to commit."""
        for worker in self.workers:
            worker.stop()
        step, holding = self.random.choice(injections.STEPS), self.random.choice(ANY_STAGE)
        freeze = injections.prelude(injections.signal_at, step, "SIGSTOP", holding)
        zombie = self.deployment.start(*FLAGS, *injections.HOLDING_BACK, prelude=freeze)
        zombie.wait_until_frozen()
        self.workers = [zombie, heir := self.deployment.start(*FLAGS)]
        heir.wait_for_log("partitions assigned")
        time.sleep(self.random.uniform(0, 4))
        zombie.process.send_signal(signal.SIGCONT)
        zombie.wait_for_log("partitions lost")
        self.workers.reverse()
        self.redeploy()

    def fail_a_commit(self):
        failure = self.random.choice([injections.abort_at, injections.lose_producer_at])
        step = self.random.choice(["half sent", "all sent", "offsets sent"])
        prelude = injections.prelude(failure, step, ANY_STAGE)
        self.workers.append(self.deployment.start(*FLAGS, prelude=prelude))
        self.workers[-1].wait_for_log("injected")
        self.workers.pop(0).stop()

    def restart_a_broker(self):
        node = self.random.choice([2, 3])
        self.broker.stop(node, self.random.choice([signal.SIGKILL, signal.SIGTERM]))
        self.broker.start(node)
        self.broker.wait_until_in_sync()

    def move_leaders_back(self):
        self.deployment.cluster.admin.elect_leaders(ElectionType.PREFERRED).result()

    def promote(self):
        self.deployment.ccrwatch(
            "promote", self.payments.model, "--alerts-per-day", self.random.randint(5, 50)
        )

    def send_junk(self):
        self.deployment.produce(self.traffic.topic, [{"value": b"junk"}])
        self.junk += 1

    def check(self):
        deployment = self.deployment
        self.drain()
        self.traffic.assert_scored_once()
        assert len(deployment.read(deployment.topics.dead_letters)) == self.junk
        cases = deployment.read(deployment.topics.cases)
        reported = sum(not event.get("repeat") for event in deployment.events())
        deployment.wait_for_learner(records=reported, verdicts=len(cases), waiting_verdicts=0)
        for worker in self.workers:
            worker.stop()
        return f"{len(self.traffic.ids):,} records scored once, {len(cases)} verdicts learned once"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=200)
    arguments = parser.parse_args()
    scratch = Path(mkdtemp(prefix="ccrwatch-chaos-"))
    print(f"seed {arguments.seed}: the workers' logs are in {scratch}, and stay if it fails", flush=True)
    with Broker(3) as broker:
        records = 2 * (arguments.faults + 20) * SECONDS_A_FAULT * RECORDS_A_SECOND
        payments = RawPayments.simulate(scratch, records, arguments.seed)
        with closing(Deployment(broker.bootstrap, scratch)) as deployment:
            topic = init_with_events(deployment, RAW_PARTITIONS, "--partitions", PARTITIONS)
            deployment.ccrwatch("promote", payments.model)
            deployment.ccrwatch("warm", *payments.past)
            storm, faults = Storm(broker, deployment, payments, topic, arguments.seed), Counter()
            with storm.traffic.flowing(RECORDS_A_SECOND, at_a_time=20):
                for number in range(1, arguments.faults + 1):
                    faults[name := storm.strike()] += 1
                    print(f"seed {arguments.seed}, fault {number}: {name}", flush=True)
                time.sleep(3)
            print(f"seed {arguments.seed}: {dict(faults)}\n{storm.check()}; the audit passed")
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
