"""Statistics, the schema, and the gate that stops broken data before training.

Start at `gate.py`.
"""
