"""The tools that kernels are built with. Nothing here knows what a Markov model is."""
