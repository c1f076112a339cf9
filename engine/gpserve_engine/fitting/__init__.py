"""From runs to a model: the likelihood, the search over candidates, and calibration."""
