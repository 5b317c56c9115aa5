#!/bin/sh
# Writes new random credentials for compose.yaml to .env, beside this script.
set -eu

random() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

file=$(dirname "$0")/.env
if [ -e "$file" ]; then
  echo "$file exists, and the stack's volumes may depend on it" >&2
  exit 1
fi
umask 077
for name in RAY_AUTH_TOKEN POSTGRES_PASSWORD AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY STORE_SIGNING_KEY; do
  echo "$name=$(random)"
done >"$file"
