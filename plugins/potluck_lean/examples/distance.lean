def distance (a b : Int) : Int := if a ≤ b then b - a else a - b

theorem distance_triangle (a b c : Int) : distance a c ≤ distance a b + distance b c := by
  sorry
