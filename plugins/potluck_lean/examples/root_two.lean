/-- The square root of two is not a fraction. -/
theorem root_two (p q : Nat) (h : p * p = 2 * (q * q)) : q = 0 := by
  sorry
