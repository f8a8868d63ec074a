def swapEnds (xs : Array Nat) : Array Nat := (xs.set! 0 xs[xs.size - 1]!).set! (xs.size - 1) xs[0]!

theorem swapEnds_size (xs : Array Nat) : (swapEnds xs).size = xs.size := by
  sorry
