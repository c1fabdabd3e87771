import json
import os
import pty
import re
import signal
import subprocess
import sys

from tests.commands import ccrwatch
from tests.kafka.deployment import ROOT, TIMEOUT_S, wait_for
from tests.kafka.review.process import fetch

# The pause comes after the C libraries' clean-up, which a Kafka client's threads must survive.
SLOW_TO_EXIT = """
import ctypes, signal
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.sleep, ctypes.c_void_p(2), None)
signal.signal(signal.SIGINT, signal.default_int_handler)
from ccrwatch.worker.cli.main import main
main()
"""


def test_the_demo_shows_reasons_with_real_values_picks_up_the_new_type_and_ends_by_itself():
    printed = ccrwatch("demo", "--day-seconds", 0).stdout
    assert "stand-in" in printed
    assert "Metrics: http://127.0.0.1:" in printed
    assert re.search(r"alert, truly S1: [\d.,]+ on card \*{4}\d{4} at T\d+, score", printed)
    assert re.search(r"\+\d\.\d  .*\d.* this (card|terminal)", printed)
    counts = map(int, re.findall(r"\d+(?= of )|(?<= of )\d+", printed.splitlines()[-2]))
    known, before, after = (caught / next(counts) for caught in counts)
    assert known > 0.4  # with alerts on about 2 payments in 100
    assert after > max(before, 0.45)  # timing moves `before` from 0.1 to 0.35, and `after` from 0.57 to 0.66


def test_in_a_terminal_it_offers_the_page_and_the_model_reacts_to_a_confirmed_case():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", SLOW_TO_EXIT, "demo", "--days", "1", "--day-seconds", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdin=theirs, stdout=theirs) as demo, os.fdopen(ours) as screen:
        os.close(theirs)

        def await_line(pattern):
            return next(filter(None, (re.search(pattern, line) for line in screen)))

        try:
            link = await_line(r"http://\S+token=\S+")[0]
            review_id = wait_for(lambda: re.findall(r'<li data-id="(\w+)"', fetch(link, "")), "an alert")[-1]
            verdict = {"review": review_id, "decision": "fraud", "seen": -1}
            assert json.loads(fetch(link, "verdict", verdict))["state"] == "fraud"
            assert float(await_line(r"([\d.]+) confirmed cases? for this card")[1]) > 0.3  # it fades
            scores = await_line(r"It scores ([\d.]+\d).* would be ([\d.]+\d)").groups()
            assert float(scores[0]) > float(scores[1])
            assert "1 payment matched" in fetch(link, "missed", form={"ids": review_id})
            wait_for(lambda: "There is no shadow" in fetch(link, "figures"), "the models")
            demo.send_signal(signal.SIGINT)
            assert demo.wait(TIMEOUT_S) == 0
        finally:
            demo.kill()
