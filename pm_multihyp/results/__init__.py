"""Prediction, plots and storage, on plain records. Knows no optimiser or sampler."""
