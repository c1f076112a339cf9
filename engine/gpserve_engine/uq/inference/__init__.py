"""The posterior of unknown inputs, from measurements of the outputs.

`series` holds what was measured, `covariance` and `likelihood` weigh a misfit, and `sampler` draws,
with proposals from `mixture`. `posterior` joins them, and `findings` says what to beware of.
"""
