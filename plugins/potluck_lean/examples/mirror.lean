inductive Tree where
  | leaf
  | node (left : Tree) (value : Nat) (right : Tree)

def Tree.mirror : Tree → Tree
  | leaf => leaf
  | node l v r => node r.mirror v l.mirror

theorem mirror_twice (t : Tree) : t.mirror.mirror = t := by
  sorry
