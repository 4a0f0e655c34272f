"""Motion correction of time series."""
