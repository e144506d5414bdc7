apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../../kubernetes/session]
nameSuffix: -b
labels:
  - pairs: {app.kubernetes.io/name: holdfast, holdfast-shard: b}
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
                  - {name: HOLDFAST_NAME, value: b, valueFrom: null}
                  - name: HOLDFAST_RAFT_PEERS
                    value: session-b-0=session-b-0.session-b:9090,session-b-1=session-b-1.session-b:9090,session-b-2=session-b-2.session-b:9090
