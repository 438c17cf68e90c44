"""Makes a failing case small, by taking every edit that keeps its failure."""

import time


def shrink(case, verdict, judge, seconds):
    """The smallest case that was found in time, and its verdict."""
    deadline, tried = time.monotonic() + seconds, {case.text()}
    while True:
        before, place = case, 0
        candidates = list(case.simpler())
        # After a success the search goes on from the same place, since what came before mostly fails again.
        while place < len(candidates) and time.monotonic() < deadline:
            candidate = candidates[place]
            if candidate.text() not in tried:
                tried.add(candidate.text())
                if (found := judge(candidate)).label == verdict.label:
                    case, verdict, candidates = candidate, found, list(candidate.simpler())
                    continue
            place += 1
        if case is before:
            return case, verdict
