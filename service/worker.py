"""A worker's part: loading the supervisor's snapshot, following it, and ending with it."""

import gc
import logging
import os
import signal
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from protolens.runtime.host import release_memory
from protolens.runtime.model import Model
from protolens.runtime.scratch import sweep
from protolens.schemas.errors import UserError
from protolens.service.settings import Settings
from protolens.service.snapshots import POLL_SECONDS, Snapshot
from protolens.service.supervisor import SCRATCH_PREFIX, SUPERVISOR
from protolens.service.workload import Workload

logger = logging.getLogger("protolens")


class Worker:
    def __init__(self, settings: Settings, number: int, kind: type[Workload] = Workload) -> None:
        """`number` counts from 0, and a worker that is replaced hands it on."""
        self._settings, self._number = settings, number
        self._snapshot = Snapshot.latest("accepted")
        assert self._snapshot is not None
        self._proposed: Snapshot | None = None
        self._waiting: list[Model] = []
        # A collection holds up every request, and now it passes the libraries by.
        gc.freeze()
        self.workload = kind(settings, self._load(self._snapshot))
        threading.Thread(target=self._follow, daemon=True).start()

    def _load(self, snapshot: Snapshot) -> list[Model]:
        settings, models = self._settings, dict[str, Model]()
        choices = (settings.engine, settings.precision, settings.threads_per_worker)
        for folder, source in snapshot.bundles().items():
            try:
                model = Model(folder, *choices, self._number)
            except UserError as error:
                raise UserError(str(error).replace(str(folder), source)) from None
            if models.setdefault(model.info.name, model) is not model:
                raise UserError(
                    f"Two bundles are named {model.info.name}. Export one with another --name."
                )
        return list(models.values())

    def _follow(self) -> None:
        try:
            while _supervisor_lives():
                time.sleep(POLL_SECONDS)
                # The supervisor deletes a refused snapshot, whoever is still reading it.
                with suppress(OSError):
                    self._catch_up()
            logger.error("The supervisor is gone. This worker finishes its requests and stops.")
        except Exception:
            logger.exception("This worker cannot serve what the others do, so it stops.")
        os.kill(os.getpid(), signal.SIGTERM)

    def _catch_up(self) -> None:
        # In this order, as a proposal may be accepted between the two looks.
        proposed, accepted = Snapshot.latest("proposed"), Snapshot.latest("accepted")
        if accepted is not None and accepted != self._snapshot:
            # It has none waiting if it replaced a worker that had already voted.
            waiting = self._waiting if accepted == self._proposed else None
            self.workload.serve(waiting or self._load(accepted))
            self._snapshot, self._waiting, waiting = accepted, [], None
        if proposed != self._proposed:
            self._proposed, self._waiting = proposed, []
            if proposed is not None and proposed != accepted:
                self._vote(proposed)
            else:
                self._free_unused()

    def _vote(self, snapshot: Snapshot) -> None:
        if snapshot.has(f"loading-{self._number}") and not snapshot.has(f"ready-{self._number}"):
            return snapshot.refuse("A worker died while it loaded them. It may lack memory.")
        snapshot.mark(f"loading-{self._number}")
        try:
            with self.workload.without_large_images():
                self._waiting = self._load(snapshot)
        except Exception as error:
            snapshot.refuse(str(error) or repr(error))
        else:
            snapshot.mark(f"ready-{self._number}")

    def _free_unused(self) -> None:
        time.sleep(1)  # Most requests that hold the old models have ended by then.
        gc.collect()
        release_memory()


def clear_up_if_orphaned() -> None:
    if not _supervisor_lives():
        sweep(Path(tempfile.gettempdir()), SCRATCH_PREFIX)


def _supervisor_lives() -> bool:
    try:
        return psutil.Process(int(os.environ[SUPERVISOR])).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
