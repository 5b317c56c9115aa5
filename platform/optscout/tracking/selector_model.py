"""The selector as an MLflow model. MLflow stores this file and runs it, so nothing is pickled."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from optscout.selection.storage import from_bytes


class Selector(PythonModel):
    """Maps a table of normalised features, found by column name, to an optimizer per row.

    Its `selector` runs the whole plan, as a `method` of `minimize`.
    """

    def load_context(self, context: PythonModelContext) -> None:
        self.selector = from_bytes(Path(context.artifacts["selector"]).read_bytes())

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> Any:
        return self.selector.predict(model_input)


set_model(Selector())
