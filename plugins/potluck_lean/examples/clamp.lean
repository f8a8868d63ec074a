def clamp (lo hi x : Int) : Int := if x < lo then lo else if x > hi then hi else x

theorem clamp_within (lo hi x : Int) (h : lo ≤ hi) : lo ≤ clamp lo hi x ∧ clamp lo hi x ≤ hi := by
  sorry
