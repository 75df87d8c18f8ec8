"""Training on several workers or hosts, which sum their histograms.

Start at `launch.py`. `joining.py` joins hosts, and `identity.py` says why nobody else can.
"""
