"""Holds a Ray cluster of two one-CPU nodes, and answers each line of JSON with another.

With `start`, it is the command `ray`. Either way, a head serves the Jobs API alone, since the other
pages of its dashboard would double its cost, and nodes come up on a busy machine.
"""

import json
import os
import sys

from ray._private import services
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.cluster_utils import Cluster

from optscout_workers.cluster import unhurried_agents


def start_process(command, kind, *arguments, start=services.start_ray_process, **options):
    only_jobs = ["--modules-to-load=JobHead,NodeHead"] * (kind == "dashboard")
    return start([*command, *only_jobs], kind, *arguments, **options)


def demand():
    """The CPUs that an autoscaler is asked for."""
    demands = get_cluster_status(cluster.address).resource_demands.ray_task_actor_demand
    return sum(b.bundle.get("CPU", 0) * b.count for each in demands for b in each.bundles_by_count)


def address():
    return cluster.address


def hold(jobs_port, agent_port):
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    cluster.add_node(
        include_dashboard=True,
        include_log_monitor=False,
        dashboard_host="127.0.0.1",
        dashboard_port=jobs_port,
        dashboard_agent_listen_port=agent_port,
    )
    for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_"))]:
        del os.environ[name]  # Only the head has credentials for the store and for MLflow.
    cluster.add_node(include_log_monitor=False)
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        print(json.dumps(globals()[command](*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    services.start_ray_process = start_process
    with unhurried_agents():
        if sys.argv[1] == "start":
            from ray.scripts.scripts import main

            main()
        else:
            cluster = Cluster()
            hold(*map(int, sys.argv[1:]))
