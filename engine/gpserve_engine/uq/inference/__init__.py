"""The posterior of unknown inputs, from measurements of the outputs.

`series` and `problem` hold what was measured, `covariance` and `likelihood` weigh a misfit, and
`sampler` draws, by the steps in `walk`. `posterior` joins them; `findings` says what to beware of.
"""
