"""Holds a Ray cluster of one-CPU nodes, and answers each line of JSON with another."""

import json
import os
import sys

from ray.autoscaler.v2.sdk import get_cluster_status
from ray.cluster_utils import Cluster
from tenacity import retry, stop_after_attempt


@retry(stop=stop_after_attempt(3), reraise=True)  # A busy machine can miss Ray's deadline.
def add():
    return cluster.add_node().node_id


def demand():
    """The CPUs that an autoscaler is asked for."""
    demands = get_cluster_status(cluster.address).resource_demands.ray_task_actor_demand
    return sum(b.bundle.get("CPU", 0) * b.count for each in demands for b in each.bundles_by_count)


def address():
    return cluster.address


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    jobs_port, agent_port = map(int, sys.argv[1:])
    cluster = Cluster()
    cluster.add_node(
        include_dashboard=True,
        include_log_monitor=False,
        dashboard_host="127.0.0.1",
        dashboard_port=jobs_port,
        dashboard_agent_listen_port=agent_port,
    )
    for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_"))]:
        del os.environ[name]  # Only the head has credentials for the store and for MLflow.
    add()
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        print(json.dumps(globals()[command](*arguments)), file=answers, flush=True)
