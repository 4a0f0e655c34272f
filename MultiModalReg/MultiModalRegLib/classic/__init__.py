"""The method of B. Fabianowski's 2006 thesis, as published. Equations and sections are cited by its numbers."""
