"""From the data people hold to the one `pm.Model` behind every method. Knows no inference."""
