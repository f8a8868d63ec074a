theorem reverse_length {α : Type} (xs ys : List α) : (xs ++ ys).reverse.length = ys.length + xs.length := by
  sorry
