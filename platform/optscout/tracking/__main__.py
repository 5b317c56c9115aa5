"""The process behind `Tracker`. Any line that it prints is a sign of life."""

import os
import sys
from threading import Event, Thread

from mlflow.exceptions import MlflowException
from tenacity import retry, retry_if_exception, stop_after_attempt

from optscout.tracking.mirror import Mirror
from optscout.tracking.tracker import FAULT, FINISH, WARNING
from optscout.workspace.secrets import redact
from optscout.workspace.workspace import Workspace

FOLLOW_INTERVAL, RETRY_INTERVAL = 3, 60  # Seconds.


class _Dismissed(BaseException):
    """The coordinator was stopped or has died, so there is no time to catch up."""


class _Orders:
    """What the coordinator has said: that it is finishing, or, by closing the pipe, gone."""

    def __init__(self) -> None:
        self.given, self._dismissed = Event(), False
        Thread(target=self._listen, daemon=True).start()

    def pulse(self) -> None:
        if self._dismissed:
            raise _Dismissed
        print(flush=True)

    def _listen(self) -> None:
        for line in sys.stdin:
            if line.strip() == FINISH:
                self.given.set()
        self._dismissed = True
        self.given.set()


def main(location: str, invocation: str) -> None:
    """Mirror until told to finish. After a fault, try again for as long as the study goes on."""
    orders = _Orders()
    while True:
        try:
            _mirror(Workspace(location), invocation, orders)
            return
        except Exception as error:
            cause = " ".join(redact(f"{type(error).__name__}: {error}").split())
            print(FAULT + cause[:300], flush=True)
        if orders.given.wait(RETRY_INTERVAL):
            return


def _is_conflict(error: BaseException) -> bool:
    """Another coordinator may delete a duplicate run while we write to it."""
    return isinstance(error, MlflowException) and error.get_http_status_code() < 500  # type: ignore[no-untyped-call]


@retry(retry=retry_if_exception(_is_conflict), stop=stop_after_attempt(5), reraise=True)
def _mirror(workspace: Workspace, invocation: str, orders: _Orders) -> None:
    orders.pulse()
    mirror = Mirror(workspace, invocation, orders.pulse)
    try:
        if not orders.given.is_set():
            mirror.catch_up(ended_only=True)  # Now, since a time limit may leave no time later.
        while not orders.given.is_set():
            mirror.follow()
            orders.given.wait(FOLLOW_INTERVAL)
        orders.pulse()
        if warning := mirror.catch_up():
            print(WARNING + warning, flush=True)
    except _Dismissed:
        mirror.abandon()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    finally:
        os._exit(0)  # The thread that is blocked on standard input would abort a normal shutdown.
