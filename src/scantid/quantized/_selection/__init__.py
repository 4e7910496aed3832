"""The structure of a model, chosen from the record by the Bayesian information criterion."""
