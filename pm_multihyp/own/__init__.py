"""Models that users write, fitted and questioned as `fit`'s own is."""
