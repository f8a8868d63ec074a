"""A Lake project of two packages, with every kind of `sorry`."""

from support.lean import run_tool

FILES = {
    "lakefile.toml": """name = "shop"
defaultTargets = ["Shop"]
[leanOptions]
warn.sorry = false
[[require]]
name = "money"
path = "money"
[[lean_lib]]
name = "Shop"
""",
    "money/lakefile.toml": """name = "money"
[[lean_lib]]
name = "Money"
srcDir = "src"
""",
    "money/src/Money.lean": """module
public section
@[expose] def Price (n : Nat) : Prop := ∃ side, side * side = n

def cents (euros : Nat) : Nat := euros * 100

/-- Only this file can unfold `cents`. -/
theorem cents_add (a b : Nat) : cents (a + b) = cents a + cents b := sorry

theorem square_price : Price 1522756 := by
  sorry
""",
    "Shop.lean": "import Shop.Stock\nimport Shop.Broken\n",
    "Shop/Stock.lean": """import Money
namespace Shop
variable {α : Type} (xs : List α)

-- sorry, this comment is no goal
theorem cited : Price 1522756 ∨ False := by sorry

theorem unbound : n + 0 = n := sorry

theorem steps (a b : Nat) (h : a < b) : cents (a + a) = cents a + cents a ∧ a + 1 ≤ b := by
  have first : a + 1 ≤ b := by sorry
  exact ⟨sorry, first⟩

theorem cases : xs.length ≤ (xs ++ xs).length ∧ (xs.head?.isSome → 0 < xs.length) := by
  cases xs <;> admit

def last (n : Nat) : Fin (n + 1) := ⟨n, sorry⟩

structure Shelf where
  size : Nat
  fits : size < 10

instance : Inhabited Shelf where
  default := { size := 3, fits := by sorry }

def count : Nat → Nat
  | 0 => 0
  | n + 1 => count n + 2

theorem count_eq : ∀ n, count n = 2 * n
  | 0 => sorry
  | n + 1 => by
    have ih := count_eq n
    sorry

@[simp] theorem last_val (n : Nat) : (last n).val = n := sorry
end Shop
""".replace("\n", "\r\n"),
    "Shop/Broken.lean": """def rate : Nat := sorry
theorem rate_positive : 0 < rate := sorry
axiom Magic : Prop
theorem magic : Magic → Magic := sorry
""",
    ".env": "SECRET=canary",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def build(root):
    run = run_tool("lake", "build", cwd=root)
    assert run.returncode == 0, run.stdout + run.stderr
