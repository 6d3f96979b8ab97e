"""The forms `nonlinear` and `minimize`, whose F is given by expressions in t and in named variables."""
