"""`Fit.effect`: how much a variable changes the response, on average over the fitted rows."""
