"""Ultrasound mosaics: the overlap graph, strategies, compounding and calibration."""
