"""The deformable stage: grids of nodes, fitted from coarse to fine."""
