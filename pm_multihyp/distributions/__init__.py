"""PyMC distributions and PyTensor Ops around the kernel. Knows nothing of users' data."""
