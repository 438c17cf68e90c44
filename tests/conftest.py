import os

import pytest

pytest.register_assert_rewrite("tests.codegen.cpu.harness")

# With this set, every comparison with NumPy would pass without compiling anything.
os.environ.pop("LOOPTC_DISABLE", None)
# Reach the thread pool on a machine with one core, and do not let each test process take all of a large one.
os.environ.setdefault("LOOPTC_NUM_THREADS", "2")
