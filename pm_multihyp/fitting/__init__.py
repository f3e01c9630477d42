"""`fit` and its result: joins the model, the inference and the results."""
