"""Maps plain functions over shards, in this process or on an Apache Beam runner.

Start at `workers.py`.
"""
