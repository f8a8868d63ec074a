"""The cap set problem: many points of F₃ⁿ, no three of them on a line."""
