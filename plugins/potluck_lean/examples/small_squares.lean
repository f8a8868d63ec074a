theorem small_squares : ∀ n : Fin 16, n.val * n.val % 4 ≠ 3 := by
  sorry
