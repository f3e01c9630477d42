"""ML-II, the Laplace approximation and NUTS on any `pm.Model`."""
