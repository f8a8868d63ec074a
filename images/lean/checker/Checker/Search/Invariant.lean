import Checker.Search.Library

/-!
Generalises a goal about one run of a loop to all of its states that satisfy an invariant.

Guesses come from the loop's guards and from the goal itself, with the loop's bound replaced by its
counter. Those that fail at the start, or that a step does not keep, are dropped until none is.
-/
namespace Checker.Search
open Lean Elab Meta

private def effort : Nat := 2000

/-- A loop's body, with fresh variables for the arguments that change from call to call. -/
private structure Loop where
  state : Array Expr
  initial : Array Expr
  /-- The call at `state`. -/
  call : Expr
  body : Expr

private def withLoop (call : Expr) (use : Loop → TermElabM (Option α)) : TermElabM (Option α) := do
  let function := call.getAppFn
  let some equation ← getUnfoldEqnFor? function.constName! (nonRec := true) | return none
  let unfolding ← inferType (.const equation function.constLevels!)
  let arguments := call.getAppArgs
  let changing ← forallTelescope unfolding fun parameters equality => do
    let body ← zetaReduce equality.appArg!
    (Array.range parameters.size).filterM fun i => do
      return !(← isProof parameters[i]!) && (body.find? fun e =>
        e.isAppOfArity function.constName! parameters.size && e.getArg! i != parameters[i]!).isSome
  unless unfolding.getForallArity == arguments.size do return none
  let declarations ← changing.mapM fun i => do
    let name := unfolding.getForallBinderNames[i]!
    let name := if name.hasMacroScopes then name.eraseMacroScopes.appendAfter (toString i) else name
    return ((← getLCtx).getUnusedName name, ← inferType arguments[i]!)
  withLocalDeclsDND declarations fun state => do
    let general := (changing.zip state).foldl (fun all (i, x) => all.set! i x) arguments
    use { state, initial := changing.map (arguments[·]!), call := mkAppN function general,
          body := ← zetaReduce (← instantiateForall unfolding general).appArg! }

/-- What the loop can return without going round again. -/
private partial def exits (function : Name) (e : Expr) : MetaM (Array Expr) := do
  if e.isIte || e.isDIte then
    return (← exits function (e.getArg! 3).getLambdaBody) ++ (← exits function (e.getArg! 4).getLambdaBody)
  if let some cases ← matchMatcherApp? e then return ← cases.alts.flatMapM (exits function ·.getLambdaBody)
  return if e.hasLooseBVars || e.getUsedConstants.contains function then #[] else #[e]

/-- Each counter with a bound that the loop compares it to. -/
private def Loop.bounds (loop : Loop) : MetaM (Array (Expr × Expr)) := do
  let isFixed (e : Expr) := !loop.state.any (e.containsFVar ·.fvarId!)
  let comparisons ← subterms #[loop.body] fun e =>
    [``LT.lt, ``LE.le, ``GT.gt, ``GE.ge].any (e.isAppOfArity · 4) && (e.getArg! 0).isConstOf ``Nat
  return comparisons.flatMap fun e => let (a, b) := (e.appFn!.appArg!, e.appArg!)
    #[(a, b), (b, a)].filter fun (counter, bound) => loop.state.contains counter && isFixed bound

private partial def conjuncts (e : Expr) : Array Expr :=
  match e.consumeMData.and? with
  | some (a, b) => conjuncts a ++ conjuncts b
  | none => #[e]

private def sizeOf? (e : Expr) : MetaM (Option Expr) := do
  match (← whnfR (← inferType e)).getAppFn.constName with
  | ``Array => mkAppM ``Array.size #[e]
  | ``List => mkAppM ``List.length #[e]
  | _ => return none

/-- `e` said of the first `counter` items of whatever `bound` is the size of. -/
private def upTo (counter bound e : Expr) : MetaM Expr := do
  let items ← if bound.isAppOfArity ``Array.size 2 then mkAppM ``Array.toList #[bound.appArg!]
    else pure (if bound.isAppOfArity ``List.length 2 then bound.appArg! else bound)
  let front ← if items == bound then pure counter else mkAppM ``List.take #[counter, items]
  return e.replace fun part =>
    if part == bound then counter
    else if part == items then front
    else if [``GetElem.getElem, ``GetElem?.getElem!, ``GetElem?.getElem?].any part.isAppOf then part
    else none

private def guesses (loop : Loop) (claim : Expr) : MetaM (Array Expr) := do
  let bounds ← loop.bounds
  let resultType ← inferType loop.call
  let results := (← exits loop.call.getAppFn.constName! loop.body) ++
    (← loop.state.filterM fun x => do isDefEq (← inferType x) resultType)
  let promised := results.flatMap (conjuncts <| claim.instantiate1 ·)
  let mut found := promised
  for x in loop.state, start in loop.initial do
    if (← inferType x).isConstOf ``Nat && start.nat? != some 0 then found := found.push (← mkLe start x)
    if let (some size, some startSize) := (← sizeOf? x, ← sizeOf? start) then
      found := found.push (← mkEq size startSize)
  for (counter, bound) in bounds do
    found := found.push (← mkLe counter bound) ++ (← promised.mapM (upTo counter bound))
    let start := loop.initial[loop.state.idxOf counter]!
    for x in loop.state.erase counter do
      if let some size ← sizeOf? x then
        found := found.push (← mkEq (← if start.nat? == some 0 then pure size else mkAdd size start) counter)
      for whole in ← subterms #[claim] fun e => e.isApp && e.getUsedConstants.any (`List).isPrefixOf do
        let part ← upTo counter bound whole
        if part != whole && part != counter && (← isDefEq (← inferType whole) (← inferType x)) then
          found := found.push (← mkEq x part)
  found.toList.eraseDups.toArray.filterM fun e => pure (loop.state.any (e.containsFVar ·.fvarId!)) <&&> isTypeCorrect e

private def holds (unfold : Array Name) (e : Expr) : TermElabM Bool := do
  let lemmas ← listed unfold (grindHints #[e])
  (if (grindHints #[e]).isEmpty then ["grind"] else ["grind", "simp_all"]).anyM fun tactic =>
    withoutModifyingState do
      let goal ← mkFreshExprSyntheticOpaqueMVar e
      return (← runScript goal.mvarId! [tactic ++ lemmas] effort) matches some []

/-- The guesses that every step keeps, if it starts from a state that satisfies them all. -/
private def keptByOneRound (loop : Loop) (unfold : Array Name) (invariant : Array Expr) (deadline : Nat) :
    TermElabM (Array Expr) := withoutModifyingState do
  let marked := mkApp (.const ``id [.one]) (.sort .zero) |>.app (mkAndN invariant.toList)
  let claim ← mkArrow marked (← mkEq loop.call loop.call)
  let some cases ← runScript (← mkFreshExprSyntheticOpaqueMVar claim).mvarId!
    [s!"fun_induction {← oneLine loop.call}"] 5000 | return #[]
  let mut kept := invariant.map fun _ => true
  for case in cases do
    let (assumption, case) ← case.intro1
    let case ← case.withContext do case.replaceLocalDeclDefEq assumption (← assumption.getType).headBeta.appArg!
    let steps ← case.withContext do
      (← hypotheses).filterMapM fun hypothesis => do
        let .forallE _ next _ _ := (← instantiateMVars hypothesis.type).headBeta | return none
        return if next.isAppOfArity ``id 2 then some (hypothesis.fvarId, next.appArg!) else none
    kept ← (← case.tryClearMany (steps.map (·.1))).withContext do
      let mut kept := kept
      for (_, next) in steps do
        let mut rest ← zetaReduce next
        for i in [0:invariant.size] do
          let (one, others) := if i + 1 < invariant.size then rest.and?.get! else (rest, rest)
          rest := others
          if kept[i]! then
            let inTime := decide ((← IO.monoMsNow) < deadline)
            kept := kept.set! i (← pure inTime <&&> holds unfold one)
      return kept
  return (invariant.zip kept).filterMap fun (e, keep) => if keep then some e else none

/-- Tactics that prove `goal` by induction on `call`, given the loop's cases and its first state. -/
def byInvariant (goal : MVarId) (call : Expr) (unfold : Array Name) (deadline : Nat) :
    TermElabM (Option Script) := goal.withContext <| withLoop call fun loop => do
  let claim ← kabstract (← instantiateMVars (← goal.getType)) call
  let mut invariant ← (← guesses loop claim).filterM fun e => do
    if (← IO.monoMsNow) ≥ deadline then return false
    holds unfold (e.replaceFVars loop.state loop.initial) <&&> notM (holds unfold e)
  while !invariant.isEmpty do
    let kept ← keptByOneRound loop unfold invariant deadline
    if kept.size == invariant.size then break
    invariant := kept
  let assumed := if invariant.isEmpty then mkConst ``True else mkAndN invariant.toList
  let general ← mkForallFVars loop.state (← mkArrow assumed (claim.instantiate1 loop.call))
  let names ← loop.state.toList.mapM (oneLine ·)
  return some [s!"refine (?_ : {← oneLine general}) {" ".intercalate (← loop.initial.toList.mapM (argument ·))} ?_",
    s!"intro {" ".intercalate names} invariant", s!"fun_induction {← oneLine loop.call}"]

end Checker.Search
