"""Ray's driver. It works off the stages that `RayExecutor` sends, until their socket closes."""

import signal
import socket
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any

from optscout.errors import OptscoutError
from optscout.study.units import Unit
from optscout_workers.cluster import connect
from optscout_workers.dispatch import Dispatcher, UnitQueue, shortfall
from optscout_workers.executor import Channel


def serve(channel: Channel) -> None:
    address, workers = channel.receive()
    with connect(address, workers, partial(channel.send, "warning")):
        channel.send("ready")
        spare: deque[Any] = deque()
        while True:
            count, limits = channel.receive()
            if lacking := shortfall(limits):
                if not address:
                    raise OptscoutError(f"{lacking}; ask for less in [execution]")
                channel.send("warning", f"{lacking}; waiting for one")
            queue = UnitQueue(_units(channel), count, limits.attempts)
            dispatcher = Dispatcher(queue, workers, limits, spare)
            with closing(dispatcher.run()) as stream:
                for ended in stream:
                    outcomes = [(each.unit.key, each.outcome, each.final) for each in ended]
                    channel.send("attempts", dispatcher.busy, outcomes)
            channel.send("done")


def _units(channel: Channel) -> Iterator[Unit]:
    while True:
        channel.send("more")
        if not (chunk := channel.receive()):
            return
        yield from chunk


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _end = socket.socket(fileno=int(sys.argv[1]))
    _end.set_inheritable(False)
    _channel = Channel(_end)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        try:
            serve(_channel)
        except OptscoutError as error:
            _channel.send("fault", str(error))
