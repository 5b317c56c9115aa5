"""MLflow's server for a workspace's own database, as `python -m optscout.tracking.ui DB PORT`.

`mlflow server` would do, but a browser that has never been there falls back to its pages for
language models at every link. So the start page tells the browser to remember otherwise.
"""

import os
import sys
from pathlib import Path

import uvicorn
from flask import Response, request
from mlflow.server import app
from mlflow.server.constants import ARTIFACT_ROOT_ENV_VAR, BACKEND_STORE_URI_ENV_VAR

from optscout.tracking.location import artifact_root, sqlite_uri

_PREFERENCE = b"""<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"'
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true"
</script>"""


@app.after_request
def _prefer_model_training(response: Response) -> Response:
    if request.path == "/" and response.status_code == 200:
        response.direct_passthrough = False
        response.set_data(response.get_data().replace(b"<head>", b"<head>" + _PREFERENCE, 1))
        del response.headers["ETag"], response.headers["Last-Modified"]
    return response


if __name__ == "__main__":
    database = Path(sys.argv[1])
    os.environ[BACKEND_STORE_URI_ENV_VAR] = sqlite_uri(database)
    os.environ[ARTIFACT_ROOT_ENV_VAR] = artifact_root(database)
    server = "mlflow.server.fastapi_app:app"
    uvicorn.run(server, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
