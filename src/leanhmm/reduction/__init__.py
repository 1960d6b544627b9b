"""From a model to a smaller model."""
