"""Files: models, series and tables."""
