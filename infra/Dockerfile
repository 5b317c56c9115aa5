# One image for Ray's head and workers and for the MLflow server. From the repository's root:
#
#   docker build --file infra/Dockerfile --tag optscout .
#
# cocoex has no wheel for Linux on ARM.
FROM --platform=linux/amd64 python:3.11-slim

COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY configs /source/configs
COPY platform /source/platform
COPY workers /source/workers
COPY jobs /source/jobs
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster,pycma]" \
    && useradd --create-home --uid 1000 optscout \
    && echo "provider: {type: local}" > /home/optscout/ray_bootstrap_config.yaml

# Neither Ray nor MLflow reports anything. The provider file above keeps Ray from asking the
# cloud's metadata service where it runs.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL="" \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI=""

USER 1000
WORKDIR /home/optscout
CMD ["optscout", "--help"]
