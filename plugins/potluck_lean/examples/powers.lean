theorem powers (n : Nat) : 2 * n + 1 ≤ 3 ^ n := by
  sorry
