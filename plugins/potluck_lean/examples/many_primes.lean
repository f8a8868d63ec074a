def IsPrime (p : Nat) : Prop := 2 ≤ p ∧ ∀ d, d ∣ p → d = 1 ∨ d = p

theorem many_primes (n : Nat) : ∃ p, n < p ∧ IsPrime p := by
  sorry
