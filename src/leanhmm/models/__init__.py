"""Models: immutable values that know nothing of data sets or files."""
