inductive Term where
  | number (n : Int)
  | plus (a b : Term)

def Term.value : Term → Int
  | number n => n
  | plus a b => a.value + b.value

def Term.simplify : Term → Term
  | plus (number 0) b => b.simplify
  | plus a b => plus a.simplify b.simplify
  | t => t

theorem simplify_sound (t : Term) : t.simplify.value = t.value := by
  sorry
