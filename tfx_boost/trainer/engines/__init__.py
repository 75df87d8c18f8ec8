"""Training with XGBoost, LightGBM or scikit-learn, and converting their trees.

Start at `fitting.py`.
"""
