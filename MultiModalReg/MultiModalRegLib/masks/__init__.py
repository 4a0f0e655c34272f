"""Regions on any grid."""
