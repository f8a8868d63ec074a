import Checker.Source

/-! Compares statements that were elaborated apart. -/
namespace Checker
open Lean Compat

/-- Replaces each constant that `unwanted` picks by its value, so that the term stands without it. -/
def inlineConstants (unwanted : Name → Bool) (e : Expr) : CoreM Expr :=
  Core.transform e fun e => do
    if let .mdata _ inner := e then return .visit inner
    let .const name levels := e.getAppFn | return .continue
    let info ← getConstInfo name
    let some value := guard (unwanted name) *> info.value? (allowOpaque := true) | return .continue
    return .visit ((value.instantiateLevelParams info.levelParams levels).betaRev e.getAppRevArgs)

/-- Inlines what `after` declares and `before` does not. -/
def inlineSince (before after : Point) (e : Expr) (only : Name → Bool := fun _ => true) : IO Expr :=
  after.inspect (inlineConstants (fun name => only name && !before.kernel.constants.contains name) e)

def eraseProofs (e : Expr) : MetaM Expr :=
  Meta.transform e fun e => do
    return if ← Meta.isProof e then .done (.const ``True.intro []) else .continue

/--
Whether `found` states `expected`, up to metadata, proofs and the names of auxiliaries, each of which
restating a theorem may change. Text that was printed from a term may also find other instances, so
there it is enough that the two unfold to the same thing.
-/
def sameStatement (before : Point) (expected : Point × ConstantVal) (found : Point × ConstantVal)
    (printed : Bool) : IO Bool := do
  unless found.2.levelParams.length == expected.2.levelParams.length do return false
  let type := found.2.instantiateTypeLevelParams (expected.2.levelParams.map .param)
  let standalone (point : Point) (e : Expr) := inlineSince before point e (!isWritten ·)
  let (a, b) := (← standalone expected.1 expected.2.type, ← standalone found.1 type)
  if a == b then return true
  if printed then return ← found.1.inspect (tryCatchRuntimeEx (Meta.isDefEq a b) fun _ => pure false)
  return (← expected.1.inspect (eraseProofs a)) == (← found.1.inspect (eraseProofs b))

end Checker
