import Checker.Axioms
import Checker.Search.Tactic
import Checker.Source

/-! The earlier theorems of a goal's own file, which `simp` and `grind` know only if they are tagged. -/
namespace Checker.Search
open Lean Elab Meta Compat

private def mostLemmas : Nat := 8

structure Lemmas where
  proved : List String := []
  /-- Left as `sorry`, so that citing one makes the proof conditional. -/
  assumed : List String := []

/-- The theorems that share most with `type`, where a constant counts for less the more of them use it. -/
private def nearestTheorems (type : Expr) : MetaM (Array Name) := do
  let env ← getEnv
  let theorems := (localConstants env.toKernelEnv).filter fun info =>
    info.isTheorem && isWritten info.name && (declRangeExt.find? env info.name (level := .private)).isSome
  let mentions := theorems.map (·.type.getUsedConstants)
  let users : Std.HashMap Name Nat := mentions.flatten.foldl (fun all name => all.insert name (all.getD name 0 + 1)) {}
  let weight (names : Array Name) := (names.map fun name => 1 / (users.getD name 1).toFloat).sum
  let wanted := type.getUsedConstants
  let scored := (theorems.zip mentions).map fun (info, names) =>
    let shared := weight (names.filter wanted.contains)
    (info.name, shared * shared / weight names)
  return ((scored.filter (·.2 > 0)).toList.mergeSort (·.2 ≥ ·.2)).toArray.map (·.1)

def lemmasFor (type : Expr) (assumable : Array String) : TermElabM Lemmas := do
  let mut found : Lemmas := {}
  for name in (← nearestTheorems (← mkForallFVars ((← hypotheses).map (·.toExpr)) type)).take mostLemmas do
    let some shown ← unresolveNameGlobalAvoidingLocals? name | continue
    -- One lemma that `grind` finds no pattern for would make it refuse them all.
    let trial ← withLCtx {} #[] (mkFreshExprSyntheticOpaqueMVar (mkConst ``True))
    unless (← runScript trial.mvarId! [s!"grind [{shown}]"] 500) matches some [] do continue
    if assumable.contains (toString name) then found := { found with assumed := found.assumed ++ [toString shown] }
    else if (← collectAxioms name).all Axioms.standard.contains then
      found := { found with proved := found.proved ++ [toString shown] }
  return found

/-- `script` with `lemma` taken out of every list that `listed` made. -/
def Script.without (script : Script) (lemma : String) : Script :=
  script.map fun line => [(s!", {lemma},", ","), (s!", {lemma}]", "]"), (s!"[{lemma}, ", "["), (s!" [{lemma}]", "")].foldl
    (fun line (old, new) => line.replace old new) line

end Checker.Search
