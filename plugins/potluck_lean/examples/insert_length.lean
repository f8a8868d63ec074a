def insertInOrder (x : Nat) : List Nat → List Nat
  | [] => [x]
  | y :: ys => if x ≤ y then x :: y :: ys else y :: insertInOrder x ys

theorem insert_length (x : Nat) (ys : List Nat) : (insertInOrder x ys).length = ys.length + 1 := by
  sorry
