"""Transforms from fixed to moving RAS, their files, and resampling through them."""
