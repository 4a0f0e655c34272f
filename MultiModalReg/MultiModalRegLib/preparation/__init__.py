"""From a scan to what the metrics read: padding, intensity scaling, pyramids and samples."""
