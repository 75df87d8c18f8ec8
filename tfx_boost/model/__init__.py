"""The Ensemble that every engine yields, with its prediction and SHAP kernels.

Start at `ensemble.py`.
"""
