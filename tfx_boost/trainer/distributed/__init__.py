"""Training on several workers or hosts, which sum their histograms.

Start at `launch.py`.
"""
