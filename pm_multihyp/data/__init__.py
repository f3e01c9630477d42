"""From what users hold to checked numbers, and back."""
