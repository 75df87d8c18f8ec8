# census.yaml for a cluster. kubeflow/volume.yaml makes the volume; copy data/census.csv into it.
name: census
data:
  path: /mnt/tfx-boost/data/census.csv
  missing: ["?"]
label: income
features:
  exclude: [fnlwgt]
trainer: {n_trees: 100, max_depth: 6, learning_rate: 0.1, early_stopping: false}
schedule: "0 3 * * *"
output: /mnt/tfx-boost/census
kubeflow:
  image: tfx-boost:dev
  volumes:
    - {claim: tfx-boost, mount: /mnt/tfx-boost}
  resources:
    default: {cpu: 1, memory: 2Gi}
    Trainer: {cpu: 4, memory: 4Gi}
