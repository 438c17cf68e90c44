"""Importing this refuses an operating system on which looptc cannot run."""

import sys

if sys.platform == "win32":
    raise ImportError(
        "looptc does not run on Windows, where its dependency islpy has no wheel. "
        "Install it under the Windows Subsystem for Linux: `wsl --install`."
    )
