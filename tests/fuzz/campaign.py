"""Shares seeds among workers, and shrinks the failures."""

from collections import Counter
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread

from tests.fuzz.shrinking import shrink
from tests.fuzz.verdicts import Verdict
from tests.fuzz.workers import Worker

# Further cases with one traceback add little. Wrong answers all look alike, so each of them is shrunk.
MOST_SHRUNK_ALIKE = 2


@dataclass(frozen=True)
class Trial:
    seed: int
    # None if the generator failed.
    case: object
    verdict: Verdict
    # The failure as it is reported: a case and its verdict.
    smallest: tuple


def run_campaign(kind, seeds, target="cpu", *, jobs=1, compile_limit=10, shrink_seconds=0):
    """Yields a trial for each seed, as they finish."""
    waiting, finished, shrunk = iter(seeds), SimpleQueue(), Counter()

    def trial(worker, seed):
        smallest = case, verdict = worker.run(kind, seed, target)
        is_new = verdict.status == "wrong" or shrunk[verdict.label] < MOST_SHRUNK_ALIKE
        if verdict.is_failure and case and is_new and shrink_seconds:
            shrunk[verdict.label] += 1
            smallest = shrink(case, verdict, worker.judge, shrink_seconds)
        return Trial(seed, case, verdict, smallest)

    def work():
        try:
            with Worker(compile_limit) as worker:
                for seed in waiting:
                    finished.put(trial(worker, seed))
        except Exception as error:
            finished.put(error)
        finished.put(None)

    for _ in range(jobs):
        Thread(target=work, daemon=True).start()
    for _ in range(jobs):
        for result in iter(finished.get, None):
            if isinstance(result, Exception):
                raise result
            yield result
