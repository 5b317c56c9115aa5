"""The process behind `Tracker`. Any line that it prints is a sign of life."""

import os
import sys
from threading import Event, Thread

from optscout.study.secrets import redact
from optscout.study.workspace import Workspace
from optscout.tracking.tracker import FAULT, FINISH


class _Dismissed(BaseException):
    """The coordinator was stopped or has died, so there is no time to catch up."""


def main(location: str, invocation: str) -> None:
    finishing, dismissed, woken = Event(), Event(), Event()

    def listen() -> None:
        for line in sys.stdin:
            if line.strip() == FINISH:
                finishing.set()
                woken.set()
        dismissed.set()
        woken.set()

    def pulse() -> None:
        if dismissed.is_set():
            raise _Dismissed
        print(flush=True)

    Thread(target=listen, daemon=True).start()
    from optscout.tracking.mirror import Mirror

    mirror = Mirror(Workspace(location), invocation, pulse)
    try:
        while not finishing.is_set():
            mirror.follow()
            woken.wait(3)
        mirror.catch_up()
    except _Dismissed:
        mirror.abandon()


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        print(FAULT + " ".join(redact(f"{type(error).__name__}: {error}").split())[:300])
    sys.stdout.flush()
    os._exit(0)  # The thread that is blocked on standard input would abort a normal shutdown.
