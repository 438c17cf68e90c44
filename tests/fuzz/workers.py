"""Runs cases in a child process, so that a crash or a hang is one more verdict."""

import faulthandler
import os
import re
import resource
import signal
import tempfile
import traceback
from multiprocessing import get_context
from pathlib import Path

from tests.fuzz.fuzzers import drafts_of
from tests.fuzz.observer import cpu_limit
from tests.fuzz.verdicts import Verdict, judge

# For all of a case but its compiles. The simulator needs the most.
CPU_SECONDS_FOR_A_CASE = 60
# Only a deadlock lasts this long within the limits on CPU time.
WALL_SECONDS_FOR_A_CASE = 900
# LLVM keeps a little of every variant.
REQUESTS_FOR_A_PROCESS = 500
# Past this an allocation fails, so that one case cannot exhaust the machine.
MOST_BYTES = 4 << 30
_FRAMES_SHOWN = 14


class Worker:
    def __init__(self, compile_limit):
        self.compile_limit = compile_limit
        self._child, self._requests = None, 0

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._stack_file = Path(self._folder.name) / "stack"
        return self

    def __exit__(self, *_):
        self._stop()
        self._folder.cleanup()

    def run(self, kind, seed, target):
        """The seed's case, and its verdict."""
        *drafts, mishap = self._ask(_generate, kind, seed, target)
        if not drafts:
            return None, mishap
        # Choosing a schedule runs the compiler. If that failed, the latest draft should fail alike.
        verdict = self.judge(drafts[-1])
        return drafts[-1], mishap if mishap and verdict.status in ("agrees", "void") else verdict

    def judge(self, case):
        return self._ask(_judge, case, self.compile_limit)[-1]

    def _ask(self, *request):
        """The child's replies. The last is a verdict, or None."""
        if self._child is None or self._requests >= REQUESTS_FOR_A_PROCESS:
            self._start()
        self._requests += 1
        self._pipe.send(request)
        replies = []
        try:
            while self._pipe.poll(WALL_SECONDS_FOR_A_CASE):
                replies.append(self._pipe.recv())
                if replies[-1] is None or isinstance(replies[-1], Verdict):
                    return replies
            os.kill(self._child.pid, signal.SIGPROF)
        except (EOFError, ConnectionError):
            pass
        return [*replies, self._post_mortem()]

    def _start(self):
        self._stop()
        # A fork would inherit the threads and the locks of whatever runs the campaign.
        context = get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._child = context.Process(target=_serve, args=(theirs, self._stack_file), daemon=True)
        self._child.start()
        theirs.close()

    def _stop(self):
        if self._child is not None:
            self._child.kill()
            self._child.join()
            self._pipe.close()
        self._child, self._requests = None, 0

    def _post_mortem(self):
        self._child.join()
        status, stack = self._child.exitcode, self._stack_file.read_text()
        self._stop()
        details = "\n".join([line for line in stack.splitlines() if "/looptc/" in line][:_FRAMES_SHOWN])
        if status != -signal.SIGPROF:
            return Verdict("crash", signal.Signals(-status).name if status < 0 else f"exit {status}", details)
        if not re.search(r"in (_compile|_compiled|random_schedules)\n", stack):
            return Verdict("hang", "outside the compiler", details)
        # The folder tells the stage, and is steadier than the function that the signal happened to meet.
        stages = re.findall(r"looptc/(frontend|fusion|schedule|codegen|ir|runtime/plan)\b", stack)
        return Verdict(
            "slow compile", f"in {stages[-1] if stages else 'looptc'}", details, (self.compile_limit,)
        )


def _serve(pipe, stack_file):
    # Ctrl-C is for the campaign, which ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    os.environ["LOOPTC_CACHE_DIR"] = os.devnull
    os.environ.pop("LOOPTC_DISABLE", None)
    os.environ.setdefault("LOOPTC_NUM_THREADS", "2")
    with stack_file.open("w") as stack:
        faulthandler.enable(stack)
        faulthandler.register(signal.SIGPROF, stack, chain=True)
        while True:
            task, *arguments = pipe.recv()
            with cpu_limit(CPU_SECONDS_FOR_A_CASE):
                pipe.send(task(pipe.send, *arguments))


def _generate(send, kind, seed, target):
    try:
        for draft in drafts_of(kind, seed, target):
            send(draft)
    except Exception as error:
        return Verdict("generator error", type(error).__name__, traceback.format_exc())
    return None


def _judge(_, case, compile_limit):
    return judge(case, compile_limit)
