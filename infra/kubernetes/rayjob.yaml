# One tick of a study, on a Ray cluster that lasts as long. Needs KubeRay 1.7.
# Set the image (twice), the bucket and the limits. render.sh fills in the name.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: "STUDY_NAME"
spec:
  # All tries of a night share the date, so only one of them adds a repetition.
  entrypoint: >-
    optscout run /study/study.toml --workspace s3://optscout/STUDY_NAME --set name=STUDY_NAME
    --add-repetitions 1 --tick $(date -u +%F) --time-limit 10800
  activeDeadlineSeconds: 14400
  backoffLimit: 2 # If the head is lost, a new cluster resumes from the workspace.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0" # That of the image. Without it, KubeRay hands out no token.
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # The head only coordinates.
      template:
        metadata:
          labels:
            app: "STUDY_NAME"
        spec:
          containers:
            - name: head
              image: example.com/optscout:0.2.0
              envFrom:
                - secretRef:
                    name: "STUDY_NAME" # The store's keys and endpoint, and MLFLOW_TRACKING_URI.
              resources:
                requests: {cpu: "2", memory: 6Gi}
                limits: {memory: 6Gi}
              volumeMounts:
                - {name: study, mountPath: /study, readOnly: true}
          volumes:
            - name: study
              configMap:
                name: "STUDY_NAME"
    workerGroupSpecs:
      - groupName: workers
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          metadata:
            labels:
              app: "STUDY_NAME"
          spec:
            containers:
              - name: worker
                image: example.com/optscout:0.2.0
                resources:
                  requests: {cpu: "4", memory: 4Gi}
                  limits: {cpu: "4", memory: 4Gi}
