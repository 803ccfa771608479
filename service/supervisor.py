"""The supervisor's part: pinning the bundles at the start, and replacing them on SIGHUP."""

import atexit
import itertools
import logging
import os
import shutil
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from circus.sighandler import SysHandler

from protolens.runtime.scratch import scratch_folder
from protolens.schemas.errors import UserError
from protolens.service.settings import Settings
from protolens.service.snapshots import POLL_SECONDS, SNAPSHOTS, Snapshot

logger = logging.getLogger("protolens")

SUPERVISOR = "_PROTOLENS_SUPERVISOR"
SCRATCH_PREFIX = "protolens-serve-"
_SECONDS_TO_LOAD = 600


def supervise(settings: Settings) -> None:
    """Before the workers start. What they need to know goes into the environment."""
    root = _private_folder()
    os.environ.update({SNAPSHOTS: str(root), SUPERVISOR: str(os.getpid())})
    first = Snapshot.take(root / "0", settings.bundles)
    first.mark("accepted")
    logger.disabled = False  # BentoML silences the loggers that it finds.
    hung_up = threading.Event()
    # BentoML's process manager would stop the old workers before the new ones have loaded.
    SysHandler.handle_hup = lambda _: hung_up.set()
    threading.Thread(target=_reload_when, args=(hung_up, first, settings), daemon=True).start()


def _private_folder() -> Path:
    stack = ExitStack()
    atexit.register(stack.close)
    root = stack.enter_context(scratch_folder(Path(tempfile.gettempdir()), SCRATCH_PREFIX))
    if sys.platform == "linux":
        import fcntl

        # systemd deletes old files from /tmp, except below a locked folder.
        fcntl.flock(os.open(root, os.O_RDONLY), fcntl.LOCK_SH)
    return root


def _reload_when(hung_up: threading.Event, first: Snapshot, settings: Settings) -> None:
    kept = [first.folder]
    for number in itertools.count(1):
        hung_up.wait()
        hung_up.clear()
        folder = first.folder.with_name(str(number))
        try:
            _agree_on(Snapshot.take(folder, settings.bundles), settings.worker_count)
        except Exception as error:
            shutil.rmtree(folder, ignore_errors=True)
            logger.error("The reload failed, and the old bundles still serve. %s", error)
        else:
            # Requests that are under way may still read the previous one's patches.
            kept.append(folder)
            if len(kept) > 2:
                shutil.rmtree(kept.pop(0), ignore_errors=True)


def _agree_on(snapshot: Snapshot, workers: int) -> None:
    snapshot.mark("proposed")
    deadline = time.monotonic() + _SECONDS_TO_LOAD
    while not all(snapshot.has(f"ready-{worker}") for worker in range(workers)):
        if reason := snapshot.refusal():
            raise UserError(reason)
        if time.monotonic() > deadline:
            raise UserError(f"A worker has not loaded them in {_SECONDS_TO_LOAD} seconds.")
        time.sleep(POLL_SECONDS)
    snapshot.accept()
