"""The linear pose: many starts, scored; the choice among them; refinement."""
