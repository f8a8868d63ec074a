import Checker.Search.Tactic

/-! Facts of Lean's own library that `simp` and `grind` do not find by themselves. -/
namespace Checker.Search
open Lean Meta

def subterms (terms : Array Expr) (wanted : Expr → Bool) : MetaM (Array Expr) := do
  let collect : StateRefT (Array Expr) MetaM Unit := terms.forM <|
    Expr.forEachWhere (fun e => !e.hasLooseBVars && wanted e) fun e =>
      modify fun found => if found.contains e then found else found.push e
  return (← collect.run #[]).2

private def keyed (table : List (Name × List String)) (terms : Array Expr) : List String :=
  let used := terms.flatMap (·.getUsedConstants)
  table.flatMap fun (key, lemmas) => if used.contains key then lemmas else []

/-- Rewrites from what has few lemmas to what has many. -/
def restatements : Array Expr → List String := keyed <|
  [(`String.mk, ["show @String.mk = @String.ofList from rfl", "String.toList_ofList"]),
    (`String.length, ["← String.length_toList"]),
    (`Array.foldl, ["← Array.foldl_toList"]),
    (`Array.mkEmpty, ["Array.mkEmpty_eq"]),
    (`List.Pairwise, ["List.pairwise_iff_getElem"])] ++
  [`UInt8, `UInt16, `UInt32, `UInt64].flatMap fun type =>
    [(`xor, "^^^"), (`land, "&&&"), (`lor, "|||")].map fun (operation, sign) =>
      (type ++ operation, [s!"show @{type ++ operation} = (· {sign} ·) from rfl"])

def bitwise : Array Expr → List String := keyed <|
  [`UInt8, `UInt16, `UInt32, `UInt64].map fun type => (type, [s!"← {type}.toBitVec_inj"])

def grindHints : Array Expr → List String :=
  keyed [(`List.take, ["List.take_add_one", "List.take_of_length_le"])]

/-- What is known of products and remainders of unknowns, which linear arithmetic takes for atoms. -/
def nonlinearFacts (terms : Array Expr) : MetaM (List String) := do
  let isUnknown (e : Expr) := e.hasFVar
  let operations ← subterms terms fun e =>
    (e.isAppOfArity ``HMul.hMul 6 && isUnknown e.appArg! && isUnknown e.appFn!.appArg!) ||
      (e.isAppOfArity ``HMod.hMod 6 && isUnknown e.appArg!)
  (operations.take 3).toList.flatMapM fun e => do
    let lemmas := match (e.getArg! 0).constName, e.isAppOf ``HMul.hMul with
      | ``Int, true => ["Int.mul_pos", "Int.mul_neg_of_pos_of_neg", "Int.mul_neg_of_neg_of_pos",
          "Int.mul_pos_of_neg_of_neg", "Int.mul_eq_zero"]
      | ``Nat, true => ["Nat.mul_pos", "Nat.mul_eq_zero"]
      | ``Int, false => ["Int.emod_nonneg", "Int.emod_lt_of_pos"]
      | ``Nat, false => ["Nat.mod_lt", "Nat.mod_eq_of_lt"]
      | _, _ => []
    let operands := s!"{← argument e.appFn!.appArg!} {← argument e.appArg!}"
    return lemmas.map (s!"have := @{·} {operands}")

end Checker.Search
