"""A study as a test drives it: its commands, its runs' journal, its workspace and its MLflow."""

import json
import shutil
import subprocess
import sys
from collections import Counter, namedtuple
from contextlib import ExitStack
from pathlib import Path

import pyarrow.parquet as pq
from pyarrow import BufferReader, fs

from .servers import PATIENCE, Fork, family, is_alive, running, wait_for, watched

BIN = Path(sys.executable).parent
INLINE = "--workers=0"
KINDS = ("runs", "features", "fits")

Event = namedtuple("Event", "event token pid node time")


class Command:
    """A running command, and its output so far."""

    def __init__(self, process, output, errors):
        self.process, self._output, self._errors = process, output, errors
        self.orphans = []

    @property
    def log(self):
        return self._errors.read_text()

    @property
    def output(self):
        return self._output.read_text()

    @property
    def warnings(self):
        return [line for line in self.log.splitlines() if line.startswith("warning:")]

    def until(self, condition, what):
        return wait_for(condition, what, self.process)

    def finish(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.log + self.output
        return self

    @property
    def counts(self):
        return json.loads(self.output)

    def kill(self):
        """SIGKILL, to the command alone."""
        self.orphans = family(self.process)
        self.process.kill()
        self.process.wait()


class Lab(ExitStack):
    """A copy of the folder `study`, with a workspace and an MLflow experiment of its own."""

    def __init__(self, folder, name, environment, tracking, warm):
        super().__init__()
        self.folder, self.name, self.tracking, self._warm = folder, name, tracking, warm
        self.environment = dict(environment)
        self.files = shutil.copytree(Path(__file__).with_name("study"), folder / "study")
        self.study = "plain.toml"
        self.keep_in(fs.LocalFileSystem(), str(folder / "workspace"))
        self._commands = []
        self._steering = Path(environment["STEERING"])
        for old in self._steering.iterdir():
            old.unlink()
        (self._steering / "journal").touch()
        self.steer()

    def keep_in(self, filesystem, root, scheme=""):
        self._filesystem, self._root, self.workspace = filesystem, root, scheme + root

    def __exit__(self, *error):
        self.steer()
        super().__exit__(*error)
        for command in self._commands:
            print(command.log, command.output)  # pytest shows this after a failure.
        orphans = [orphan for command in self._commands for orphan in command.orphans]
        wait_for(lambda: not any(map(is_alive, orphans)), "a killed command's children end")

    def launch(self, *command):
        paths = self._logs()
        with paths[0].open("w") as output, paths[1].open("w") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
            process = running(command, cwd=self.files, env=self.environment, **streams)
            self._commands.append(Command(self.enter_context(process), *paths))
        return self._commands[-1]

    def optscout(self, *arguments):
        """As `launch`, but forked by `warm.py`."""
        paths = self._logs()
        process = watched(Fork(self._warm, arguments, self.files, self.environment, *paths))
        self._commands.append(Command(self.enter_context(process), *paths))
        return self._commands[-1]

    def _logs(self):
        paths = [self.folder / f"{len(self._commands)}.{end}" for end in ("out", "err")]
        for path in paths:
            path.touch()
        return paths

    def arguments(self, *more, **settings):
        """Those of `optscout run`. In a setting's name, `__` stands for a dot."""
        settings = {"name": self.name} | settings
        sets = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
        inline = [] if "RAY_ADDRESS" in self.environment else [INLINE]
        return ["run", self.study, "--workspace", self.workspace, *inline, *sets, *more]

    def start(self, *more, **settings):
        return self.optscout(*self.arguments("--json", *more, **settings))

    def run(self, *more, status=0, **settings):
        return self.start(*more, **settings).finish(status)

    def status(self):
        return self.optscout("status", self.workspace, "--json").finish().counts

    def steer(self, **orders):
        (draft := self._steering / "draft").write_text(json.dumps(orders))
        draft.replace(self._steering / "orders.json")

    def events(self, kind):
        lines = (self._steering / "journal").read_text().split("\n")[:-1]
        events = [Event(e, t, int(p), n, float(at)) for e, t, p, n, at in map(str.split, lines)]
        return [event for event in events if event.event == kind]

    def held(self, command, count):
        """Wait until so many runs have been held, and return them."""
        command.until(lambda: len(self.events("held")) >= count, f"{count} runs are held")
        return self.events("held")

    def read(self, folder=""):
        """Every visible file under a folder of the workspace, read without the product's help."""
        select = fs.FileSelector(f"{self._root}/{folder}".rstrip("/"), True, True)
        files = [info for info in self._filesystem.get_file_info(select) if info.is_file]
        paths = [info.path for info in files if not info.base_name.startswith(".")]
        try:
            contents = {path: self._filesystem.open_input_file(path).read() for path in paths}
        except FileNotFoundError:  # A running command has merged it.
            return self.read(folder)
        return {path.removeprefix(f"{self._root}/"): each for path, each in contents.items()}

    def rows(self, kind):
        """All rows, duplicates too. A partial shard raises."""
        shards = self.read(kind).values()
        return [row for shard in shards for row in pq.read_table(BufferReader(shard)).to_pylist()]

    def results(self):
        """What the study found, less what depends on its name or on the clock."""
        found = {name: text.decode() for name, text in self.read("report/tables").items()}
        found = {name: text for name, text in found.items() if "timing" not in name}
        assert found
        for row in (row for kind in KINDS for row in self.rows(kind)):
            for column in ("invocation", "finished", "cpu_seconds"):
                del row[column]
            if row.get("fold") != "final":
                assert found.setdefault(row["key"], repr(row)) == repr(row)
        return found

    def tracked(self, role):
        experiment = self.tracking.get_experiment_by_name(self.name)
        if experiment is None:
            return []
        query = f"tags.`optscout.role` = '{role}'"
        order = ["attributes.start_time ASC"]
        return self.tracking.search_runs([experiment.experiment_id], query, order_by=order)

    def assert_mirrored(self):
        """MLflow holds each invocation once, and each unit once, whole and under its invocation."""
        parents, children = self.tracked("parent"), self.tracked("child")
        invocations = [Path(name).stem for name in self.read("invocations")]
        assert sorted(run.data.tags["optscout.key"] for run in parents) == sorted(invocations)
        keys = {row["key"] for kind in KINDS for row in self.rows(kind)}
        assert Counter(run.data.tags["optscout.key"] for run in children) == Counter(keys)
        ids = {run.data.tags["optscout.key"]: run.info.run_id for run in parents}
        for run in children:
            assert run.info.status == "FINISHED"
            assert "cpu_seconds" in run.data.metrics
            assert run.data.tags["mlflow.parentRunId"] == ids[run.data.tags["optscout.invocation"]]
        assert "RUNNING" not in [run.info.status for run in parents]
