"""Run in the image. Prints a digest of the scores, and the records scored and backtested in a CPU second."""

import hashlib
import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

from ccrwatch.ingest.batch import Batch
from ccrwatch.ingest.ccr.files import CcrFile
from ccrwatch.worker.cli.main import main
from ccrwatch.worker.jobs.model_files import read_model

folder = Path(sys.argv[1])
live, model, scores = folder / "live.ccr", folder / "default", Path("scores.csv")
codes = Batch.join(list(CcrFile(live).batches())).codes
predictor = read_model(model).new_learner().predictor


def backtest():
    arguments = ["backtest", live, "--model", model, "--labels", folder / "labels.csv", "--scores", scores]
    with redirect_stdout(None):
        main(list(map(str, arguments)), standalone_mode=False)


def best_rate(work, repeats):
    rates = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        rates.append(len(codes) / (time.process_time() - started))
    return max(rates)


rates = best_rate(lambda: predictor.score(codes), 20), best_rate(backtest, 4)
print(json.dumps([hashlib.sha256(scores.read_bytes()).hexdigest(), *rates]))
