"""How data depend on the curve, and normal approximations to that. Knows nothing of x."""
