"""The log of runs, the serving folder, and what later runs take from them.

Start at `registry.py`.
"""
