"""Inference: the forward, backward and Viterbi recursions, on recordings and on streams."""
