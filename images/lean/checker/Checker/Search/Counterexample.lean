import Checker.Search.Tactic

/-! Looks for small values at which a statement is false, by having the kernel decide it at each. -/
namespace Checker.Search
open Lean Elab Meta

private def listsOf (items : List String) : List String :=
  let few := items.take 4
  let lists := [[]] ++ few.map ([·]) ++ (few.take 3).flatMap (fun a => (few.take 3).map ([a, ·])) ++
    [few.take 3, (few.take 3).reverse, few.take 2 ++ few.take 1, few ++ few.take 2]
  lists.eraseDups.map fun list => s!"[{", ".intercalate list}]"

/-- Small values of a type, as source text, the simplest first. -/
private partial def samples (type : Expr) (depth := 3) : MetaM (List String) := do
  let type ← whnfR type
  if type.isSort then return if type.isProp then ["True", "False"] else ["Nat"]
  if depth == 0 then return []
  match type.getAppFnArgs with
  | (``Nat, _) => return ["0", "1", "2", "3", "4", "5", "7", "10", "12"]
  | (``Int, _) => return ["0", "1", "(-1)", "2", "(-2)", "3", "5", "(-7)", "10"]
  | (``Char, _) => return ["'a'", "'b'", "'A'", "'1'", "' '"]
  | (``String, _) => return ["\"\"", "\"a\"", "\"ab\"", "\"aa\"", "\"A\"", "\"1\"", "\"a b\"", "\"aba\""]
  | (``List, #[item]) => return listsOf (← samples item (depth - 1))
  | (``Array, #[item]) => return (listsOf (← samples item (depth - 1))).map (s!"#{·}")
  | (name, parameters) =>
    let some (.inductInfo info) := (← getEnv).find? name | return []
    info.ctors.flatMapM fun constructor => do
      let fields ← inferType (mkAppN (.const constructor type.getAppFn.constLevels!) (parameters.take info.numParams))
      forallTelescope fields fun fields _ => do
        let start := s!"(.{constructor.getString!}"
        let texts ← fields.foldlM (init := [start]) fun texts field => do
          let fieldType ← inferType field
          let values ← if ← isProp fieldType then pure ["(by decide)"] else samples fieldType (depth - 1)
          return (texts.flatMap fun text => (values.take 4).map (s!"{text} {·}")).take 12
        return texts.map (s!"{·})")

private def isDecided (value : Bool) (unfold : Name → Bool) (claim : Expr) : MetaM Bool := do
  let decision ← mkDecide (← zetaReduce (← deltaExpand claim unfold))
  return (Kernel.whnf (← getEnv) {} decision).toOption == some (toExpr value)

/-- Arguments that make `claim` false, taking each value from among the first `width` samples. -/
private partial def falsify (deadline width : Nat) (unfold : Name → Bool) (decide : String) (claim : Expr)
    (trials : IO.Ref Nat) : TermElabM (Option (List String)) := do
  if (← IO.monoMsNow) ≥ deadline || (← trials.get) == 0 then return none
  let .forallE _ domain body info := claim.consumeMData.headBeta
    | do trials.modify (· - 1)
         if (← attempt 1000 (isDecided false unfold claim)) == some true then return some []
         return none
  let continueWith (text : String) (value : Expr) := do
    return (← falsify deadline width unfold decide (body.instantiate1 value) trials).map (text :: ·)
  if ← isProp domain then
    unless (← attempt 1000 (isDecided true unfold domain)) == some true do return none
    return ← continueWith s!"(by {decide})" (← mkSorry domain false)
  if info.isInstImplicit then
    let some found ← synthInstance? domain | return none
    return ← continueWith "inferInstance" found
  for text in (← samples domain).take width do
    let some value ← attempt 1000 <| Term.withoutErrToSorry do
        let term ← ofExcept (Parser.runParserCategory (← getEnv) `term text)
        instantiateMVars (← Term.withSynthesize (Term.elabTermEnsuringType term domain))
      | continue
    if let some arguments ← continueWith text value then return arguments
  return none

/-- A proof of `¬ claim`. -/
def counterexample (claim : Expr) (deadline : Nat) : TermElabM (Option Script) := do
  let predicates ← (← vocabularyOf #[claim]).plain.filterM fun name => do
    isPropFormerType (← getConstInfo name).type
  let unfolding ← listed predicates
  let decide := (if predicates.isEmpty then "" else s!"dsimp only{unfolding} at *; ") ++ "decide +kernel"
  let decide := s!"first | decide +kernel | ({decide})"
  for width in [2, 4, 9, 20] do
    let some arguments ← falsify deadline width predicates.contains decide claim (← IO.mkRef 400) | continue
    let script := ["intro claim", s!"refine absurd (@claim {" ".intercalate arguments}) ?_", "clear claim", s!"({decide})"]
    if (← runScript (← mkFreshExprMVar (mkNot claim)).mvarId! script 20000) matches some [] then return script
    break
  return none

end Checker.Search
