theorem filter_keeps (xs : List Nat) : ∀ x ∈ xs.filter (· > 3), x ≥ 4 := by
  sorry
