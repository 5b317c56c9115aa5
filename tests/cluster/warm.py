"""Forks `optscout` commands from a process that has already imported and compiled what they need.

A fresh command and its tracking process spend most of their time on imports. The forks are real
processes that can be killed, but they draw no figures, and merge shards as soon as there are three.
"""

import gc
import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import mlflow.pyfunc  # noqa: F401
from PIL import Image

import optscout.tracking.mirror  # noqa: F401
from optscout.report.plot import Plot
from optscout.study.executor import InlineExecutor
from optscout.study.loading import load_study
from optscout.tracking import tracker
from optscout.workspace import writer
from optscout_jobs import cli
from optscout_jobs.coordinator import Options, open_study, run_study


class Spare:
    """Stands in for `Popen` of the tracking process. It is forked before there is any thread."""

    def __init__(self):
        (orders, stdin), (stdout, answers) = os.pipe(), os.pipe()

        def track():
            os.setpgid(0, 0)
            os.close(stdin)
            os.dup2(answers, 1)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            sys.stdin = os.fdopen(orders)
            if line := sys.stdin.readline():
                (module, *sys.argv[1:]), environment = json.loads(line)
                os.environ.update(environment)
                runpy.run_module(module, run_name="__main__")

        self._process = multiprocessing.get_context("fork").Process(target=track)
        self._process.start()
        os.close(orders)
        os.close(answers)
        self.stdin, self.stdout = os.fdopen(stdin, "w"), os.fdopen(stdout)
        self.kill = self._process.kill

    def __call__(self, command, env, **_):
        print(json.dumps([command[command.index("-m") + 1 :], env]), file=self.stdin, flush=True)
        return self

    def wait(self, timeout=None):
        self._process.join(timeout)
        self.returncode = self._process.exitcode
        return self.returncode


def start(arguments, folder, environment, output, errors):
    if pid := os.fork():
        return pid
    status = 1
    try:
        answers.close()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor, path in ((1, output), (2, errors)):
            os.dup2(os.open(path, os.O_WRONLY), descriptor)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        tracker.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": Spare()})
        sys.argv = ["optscout", *arguments]
        cli.main()
    except SystemExit as stop:
        status = stop.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def poll(pid):
    ended, status = os.waitpid(pid, os.WNOHANG)
    return os.waitstatus_to_exitcode(status) if ended else None


def save_blank(plot, folder):
    Image.new("1", (1, 1)).save(folder / f"{plot.name}.png", dpi=(100, 100))


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    Plot.save, Plot.for_phone, writer.MANY = save_blank, lambda plot: b"", 2
    with TemporaryDirectory() as scratch:
        built_in = 'optimizers=["bfgs", "ls-fminbnd", "ls-step"]'
        study = load_study(str(Path(__file__).with_name("study") / "selector.toml"), [built_in])
        run_study(*open_study(study, scratch), InlineExecutor(), Options(track=False))
    gc.freeze()
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        print(json.dumps(globals()[command](*arguments)), file=answers, flush=True)
