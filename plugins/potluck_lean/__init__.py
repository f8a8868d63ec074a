"""Lean 4 proofs as a Potluck domain."""
