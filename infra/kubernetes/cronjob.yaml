# Starts rayjob.yaml every night, from the ConfigMap that render.sh makes of it.
# KubeRay's own RayCronJob has no concurrency policy, and replays the ticks that it missed.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: "STUDY_NAME"
spec:
  schedule: "0 2 * * *" # Early enough for every try of the RayJob to begin on the same UTC date.
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: "STUDY_NAME"
          restartPolicy: Never
          # The image has no shell, so each step is a container. The pod lasts as long as the
          # RayJob, which is what `Forbid` needs, and fails if the RayJob does.
          initContainers:
            - name: remove-last
              image: &kubectl registry.k8s.io/kubectl:v1.34.3
              args: [delete, rayjob/STUDY_NAME, --ignore-not-found, --cascade=foreground]
            - name: start
              image: *kubectl
              args: [create, --filename=/rayjob/rayjob.yaml]
              volumeMounts:
                - {name: rayjob, mountPath: /rayjob, readOnly: true}
            - name: wait
              image: *kubectl
              args: [wait, rayjob/STUDY_NAME, "--for=jsonpath={.status.endTime}", --timeout=13h]
          containers:
            - name: check
              image: *kubectl
              args: [wait, rayjob/STUDY_NAME, "--for=jsonpath={.status.jobStatus}=SUCCEEDED"]
          volumes:
            - name: rayjob
              configMap:
                name: "STUDY_NAME.rayjob"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "STUDY_NAME"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "STUDY_NAME"
rules:
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [create, get, list, watch]
  - apiGroups: [ray.io]
    resources: [rayjobs]
    resourceNames: ["STUDY_NAME"]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "STUDY_NAME"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "STUDY_NAME"
subjects:
  - kind: ServiceAccount
    name: "STUDY_NAME"
