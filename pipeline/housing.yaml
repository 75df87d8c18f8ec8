# The median house value of a California district, with every setting left to its default.
name: housing
data:
  path: ../data/housing.csv
label: median_house_value
output: ../runs/housing
