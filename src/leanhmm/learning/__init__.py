"""Learning: from data to a model, in batch and on a stream."""
