# A run as a KubeRay job, on a cluster that lives as long as the run. NOT TRIED on Kubernetes.
#
# It needs KubeRay 1.6 or later, a volume claim named `results`, and an image of your own, built in a clone from:
#
#   FROM rayproject/ray:2.61.0-py311-cpu
#   RUN sudo apt-get update && sudo apt-get install -y build-essential
#   COPY --chown=ray . depthbench
#   RUN pip install --constraint depthbench/constraints.txt ./depthbench
#
# Then: kubectl apply -f rayjob.yaml. Deleting the job and applying it again resumes the run.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: depthbench
spec:
  entrypoint: depthbench run --method all --suite uci --out /results/uci-quick
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}  # KubeRay makes the token, without which Ray's head does not start
    headGroupSpec:
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}  # its cores are left to the driver
      template:
        spec:
          containers:
            - name: head
              image: &image YOUR_REGISTRY/depthbench
              resources: {limits: {cpu: "2", memory: 8Gi}}
              volumeMounts: [{name: results, mountPath: /results}]
          volumes: [{name: results, persistentVolumeClaim: {claimName: results}}]
    workerGroupSpecs:
      - groupName: workers
        replicas: 4  # a run uses the nodes that are there, and does not ask for more
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources: {limits: {cpu: "16", memory: 16Gi}}
