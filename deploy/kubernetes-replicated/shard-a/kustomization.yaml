apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../../kubernetes/session]
nameSuffix: -a
labels:
  - pairs: {app.kubernetes.io/name: holdfast, holdfast-shard: a}
    includeSelectors: true

patches:
  - patch: |
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: session}
      spec:
        template:
          spec:
            containers:
              - name: holdfast
                env:
                  - {name: HOLDFAST_NAME, value: a, valueFrom: null}
                  - name: HOLDFAST_RAFT_PEERS
                    value: session-a-0=session-a-0.session-a:9090,session-a-1=session-a-1.session-a:9090,session-a-2=session-a-2.session-a:9090
