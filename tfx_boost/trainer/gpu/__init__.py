"""Training on an NVIDIA GPU, which gives the CPU's model bit for bit.

The GPU holds the rows and runs the CPU's own losses and split search, while the host runs the CPU's
planner. Start at `device.py`; `step.py` says how a tree grows. Only `availability.py` may be
imported without the extra `cuda`.
"""
