"""Threads, compiled kernels and child processes. Nothing here knows of trees or tables.

Start at `threads.py` or `jit.py`.
"""
