# Does a person earn over $50,000 a year?
name: census
data:
  path: ../data/census.csv
  missing: ["?"]
label: income
features:
  exclude: [fnlwgt]  # The survey's sampling weight, not a fact about the person.
trainer: {engine: native, n_trees: 100, max_depth: 6, learning_rate: 0.1, early_stopping: false}
schedule: "0 3 * * *"
output: ../runs/census
