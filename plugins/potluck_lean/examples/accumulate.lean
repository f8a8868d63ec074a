def reverseOnto {α : Type} : List α → List α → List α
  | [], done => done
  | x :: xs, done => reverseOnto xs (x :: done)

theorem reverseOnto_eq {α : Type} (xs done : List α) : reverseOnto xs done = xs.reverse ++ done := by
  sorry
