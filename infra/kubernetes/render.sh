#!/bin/sh
# Prints the objects of one scheduled study. All their names, its workspace and its MLflow
# experiment come from NAME, so that studies can share a namespace, a bucket and a server.
#
#   infra/kubernetes/render.sh NAME | kubectl apply -f -
set -eu
cd "$(dirname "$0")"

# KubeRay adds to a RayJob's name, and allows 47 characters.
if ! printf '%s\n' "${1-}" | grep -Eqx '[a-z]([a-z0-9-]{0,38}[a-z0-9])?'; then
  echo "usage: render.sh NAME, of at most 40 lower-case letters, digits and hyphens" >&2
  exit 2
fi

{
  cat network-policy.yaml
  echo ---
  cat cronjob.yaml
  printf '%s\n' --- 'apiVersion: v1' 'kind: ConfigMap' 'metadata: {name: "STUDY_NAME.rayjob"}' \
    'data:' '  rayjob.yaml: |'
  sed 's/^/    /' rayjob.yaml
} | sed "s/STUDY_NAME/$1/g"
