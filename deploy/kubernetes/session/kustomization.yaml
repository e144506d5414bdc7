# A folder of its own, so that the replicated overlay can use it once for each shard.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [session.yaml]
