import Checker.Search.Lemmas
import Checker.Search.Library

/-! What the search may do to a goal. Every choice follows from the goal's types and definitions. -/
namespace Checker.Search
open Lean Elab Meta

structure Move where
  script : Script
  /-- How far into its budget the search must be before it tries this. -/
  cost : Nat := 1
  /-- In thousands of heartbeats. -/
  effort : Nat := 1500
  /-- Whether it is of use only if it leaves no goal. -/
  closes := false
  deriving Inhabited

private def closer (tactic : String) (cost effort : Nat) : Move :=
  { script := [tactic], cost, effort, closes := true }

private def closers (words : Vocabulary) (terms : Array Expr) : MetaM (Array Move) := do
  let all ← listed (words.plain ++ words.recursive) (grindHints terms)
  let plain ← listed words.plain (grindHints terms)
  let facts ← nonlinearFacts terms
  let fromMathlib := ["norm_num", "ring", "linarith", "positivity", "tauto"].map (closer · 1 3000) ++
    ["nlinarith", "aesop", "(field_simp; ring)"].map (closer · 2 15000)
  return #[closer "rfl" 0 100, closer "omega" 0 500, closer s!"grind{all}" 0 2500,
    closer "decide" 1 300, closer s!"grind{all}" 3 12000] ++ fromMathlib.toArray ++
    (if words.recursive.isEmpty then #[] else #[closer s!"grind{plain}" 1 2500]) ++
    (if facts.isEmpty then #[] else #[{ closer "" 1 3000 with script := facts ++ [s!"grind{all}"] }]) ++
    #[closer s!"grind (splits := 40) (gen := 12){all}" 5 30000]

private def simplifications (words : Vocabulary) (terms : Array Expr) : MetaM (Array Move) := do
  let plain ← listed words.plain
  let mut moves : Array Move := #[]
  unless plain.isEmpty do
    moves := moves.push { script := [s!"repeat simp only{plain} at *"], cost := 0 }
  moves := moves.push { script := [s!"simp_all{← listed words.plain (grindHints terms)}"] }
  if plain.isEmpty then
    unless (restatements terms).isEmpty do
      moves := moves.push { script := [s!"simp only{← listed #[] (restatements terms)} at *"], cost := 0 }
    unless (bitwise terms).isEmpty do
      moves := moves.push { script := [s!"simp_all{← listed #[] (bitwise terms)}"] }
  unless words.recursive.isEmpty do
    moves := moves.push { script := [s!"simp_all{← listed (words.plain ++ words.recursive)}"], effort := 600 }
  return moves.push { script := [s!"simp{plain}"], cost := 2 }

/-- Open lemmas cost more, so that a proof is conditional only when it has to be. -/
private def byLemmas (words : Vocabulary) (lemmas : Lemmas) : MetaM (Array Move) :=
  #[(lemmas.proved, [], 1), (lemmas.assumed, lemmas.proved, 2)].flatMapM fun (added, others, cost) => do
    if added.isEmpty then return #[]
    let all ← listed (words.plain ++ words.recursive) (others ++ added)
    return #[closer s!"grind{all}" cost 4000, closer s!"simp_all{all}" cost 600] ++
      (← (added.take 3).toArray.mapM fun lemma => do
        pure { script := [s!"simp_all{← listed #[] [lemma]}"], cost := cost + 1, effort := 600 })

private def byRecursion (words : Vocabulary) (terms : Array Expr) : MetaM (Array Move) := do
  let mut moves : Array Move := #[]
  for call in ← subterms terms (words.recursive.contains ·.getAppFn.constName) do
    if (← whnfR (← inferType call)).isForall then continue
    let text ← oneLine call
    moves := moves ++ #[{ script := [s!"fun_induction {text}"] },
      { script := [s!"unfold {← oneLine call.getAppFn}"], cost := 2 }]
  return moves

private def byCases (terms : Array Expr) : MetaM (Array Move) := do
  let locals := (← getLCtx).decls.toArray.filterMap (·.filter fun l => !l.isImplementationDetail && !l.isLet)
  let data ← locals.filterM fun l => do
    return terms.any (·.containsFVar l.fvarId) && !(← isProof l.toExpr) && !(← isType l.toExpr) &&
      !l.binderInfo.isInstImplicit
  let mut moves : Array Move := #[]
  for l in data do
    let some (.inductInfo type) := (← getEnv).find? (← whnfR l.type).getAppFn.constName | continue
    if type.isRec then
      let others := data.filter fun o => o.fvarId != l.fvarId && !o.type.containsFVar l.fvarId &&
        !l.type.containsFVar o.fvarId
      let clause := if others.isEmpty then "" else
        " generalizing" ++ String.join (others.toList.map (s!" {·.userName}"))
      let cost := if type.name == ``Nat then 2 else 1
      moves := moves ++ #[{ script := [s!"induction {l.userName}{clause}"], cost },
        { script := [s!"cases {l.userName}"], cost := cost + 1 }]
    else if type.name != ``Int then
      moves := moves.push { script := [s!"cases {l.userName}"], cost := if type.name == ``String then 4 else 1 }
  return moves

/-- An `obtain` pattern that takes a statement apart down to its atoms. -/
private partial def pattern (type : Expr) : String :=
  if let some (_, .lam _ _ body _) := type.app2? ``Exists then s!"⟨_, {pattern body}⟩"
  else if let some (a, b) := type.and? then s!"⟨{pattern a}, {pattern b}⟩" else "_"

private def byHypotheses (target : Expr) : MetaM (Array Move) := do
  (← hypotheses).flatMapM fun h => do
    let type ← instantiateMVars h.type
    let env ← getEnv
    let splits := (type.find? fun e => e.isIte || e.isDIte || isMatcherAppCore env e).isSome
    return (if splits then #[{ script := [s!"split at {h.userName}"], cost := 2 }] else #[]) ++
      if type.isAppOf ``Or then #[{ script := [s!"cases {h.userName}"], cost := 2 }]
      else if type.isAppOf ``Exists then #[{ script := [s!"obtain {pattern type} := {h.userName}"], cost := 0 }]
      else if type.isForall && type.getForallBody.getAppFn == target.getAppFn &&
        (toString h.userName).startsWith "ih" then #[{ script := [s!"apply {h.userName}"] }]
      else #[]

/-- The witness for an equation between a known term and a multiple of the unknown. -/
private def quotient (property : Expr) : MetaM (Option String) := do
  let some (_, a, b) := property.getLambdaBody.eq? | return none
  let (known, multiple) := if a.hasLooseBVars then (b, a) else (a, b)
  let some product := multiple.find? (·.isAppOfArity ``HMul.hMul 6) | return none
  let some factor := [product.appFn!.appArg!, product.appArg!].find? (!·.hasLooseBVars) | return none
  if known.hasLooseBVars then return none
  return s!"{← argument known} / {← argument factor}"

private def byShape (target : Expr) : MetaM (Array Move) := do
  let split : Move := { script := ["split"] }
  if target.isForall then return #[{ script := ["intros"], cost := 0 }]
  if target.isAppOf ``And then return #[{ script := ["and_intros"], cost := 0 }, split]
  if target.isAppOf ``Iff then return #[{ script := ["constructor"], cost := 0 }, split]
  if target.isAppOf ``Not || target.isAppOf ``Ne then return #[{ script := ["intro _"], cost := 2 }, split]
  if target.isAppOf ``Or then return #[split, { script := ["left"], cost := 2 }, { script := ["right"], cost := 2 }]
  if let some (type, property) := target.app2? ``Exists then
    if ← isProp type then return #[{ script := ["refine ⟨by grind, ?_⟩"], cost := 0 }]
    let witnesses ← (← getLCtx).getFVars.filterM fun x => do
      pure !(← x.fvarId!.getDecl).isImplementationDetail <&&> isDefEq (← inferType x) type
    let texts := (← quotient property).toArray ++ (← witnesses.reverse.mapM oneLine) ++ #["0", "1"]
    return #[split] ++ texts.mapIdx fun rank text =>
      { script := [s!"refine ⟨{text}, ?_⟩"], cost := if rank < 2 then 1 else 2 }
  return #[split] ++ if target.isEq then #[{ script := ["ext1"], cost := 2 }, { script := ["congr 1"], cost := 3 }] else #[]

def movesFor (goal : MVarId) (lemmas : Lemmas) : MetaM (Array Move) := goal.withContext do
  let target := (← instantiateMVars (← goal.getType)).consumeMData
  let terms := #[target] ++ (← (← hypotheses).mapM (instantiateMVars ·.type))
  let words ← vocabularyOf terms
  let written ← getLCtx
  let named ← withExposedNames do
    let exposed := (← getLCtx).decls.toList.filterMap fun l => l.bind fun l =>
      if (written.get! l.fvarId).userName == l.userName then none else some (toString l.userName)
    let moves := (← byShape target) ++ (← byRecursion words terms) ++ (← byHypotheses target) ++ (← byCases terms)
    return moves.map fun move =>
      let tokens := move.script.flatMap fun line => (line.map fun c => if isIdRest c then c else ' ').splitOn " "
      if exposed.any tokens.contains then { move with script := "expose_names" :: move.script } else move
  let all := (← closers words terms) ++ (← simplifications words terms) ++ named ++ (← byLemmas words lemmas)
  return (all.toList.mergeSort (·.cost ≤ ·.cost)).toArray

end Checker.Search
