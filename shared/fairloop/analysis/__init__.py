"""Audits, proxies, comparisons, monitors and the scikit-learn estimators."""
