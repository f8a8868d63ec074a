import Checker.Search.Invariant
import Checker.Search.Moves

/-!
Iterative deepening over goals and moves. Each move runs once: a later round only goes further below
what earlier rounds left. Equal goals share a node.
-/
namespace Checker.Search
open Lean Elab Meta

private inductive Result
  | untried
  | useless
  | leaves (nodes : List Nat)
  deriving Inhabited

private structure Node where
  goal : MVarId
  state : Term.SavedState
  moves : Array Move
  results : Array Result
  proof : Option Script := none
  /-- The largest budget that has failed here, plus one. -/
  failedBelow : Nat := 0

structure Tree where
  private lemmas : Lemmas
  private nodes : Array Node := #[]
  private known : Std.HashMap (Expr × Array Name) Nat := {}

def Tree.citing (lemmas : Lemmas) : Tree := { lemmas }

/-- Reads the deadline, in milliseconds of the monotonic clock. -/
abbrev SearchM := ReaderT Nat (StateRefT Tree TermElabM)

def timeIsUp : SearchM Bool := return (← IO.monoMsNow) ≥ (← read)

private def node (index : Nat) : SearchM Node := do
  (← get).nodes[index]?.getDM failure

private def update (index : Nat) (change : Node → Node) : SearchM Unit :=
  modify fun tree => { tree with nodes := tree.nodes.modify index change }

def addGoal (goal : MVarId) : SearchM Nat := goal.withContext do
  let locals := (← getLCtx).decls.toArray.filterMap id
  let key := (← instantiateMVars (← mkForallFVars (locals.map (·.toExpr)) (← goal.getType)),
    locals.map fun l => if l.userName.hasMacroScopes then l.userName.eraseMacroScopes.num 0 else l.userName)
  if let some index := (← get).known[key]? then return index
  let moves := (← attempt 5000 (movesFor goal (← get).lemmas)).getD #[]
  let node : Node := { goal, moves, state := ← Term.saveState, results := moves.map fun _ => .untried }
  modifyGet fun tree =>
    (tree.nodes.size, { tree with nodes := tree.nodes.push node, known := tree.known.insert key tree.nodes.size })

private def resultOf (index position : Nat) : SearchM Result := do
  let { goal, state, moves, results, .. } ← node index
  unless results[position]! matches .untried do return results[position]!
  let move := moves[position]!
  state.restore
  let result ← match ← runScript goal move.script move.effort with
    | none => pure .useless
    | some goals =>
      if (move.closes && !goals.isEmpty) || goals.length > 24 then pure .useless else
      let children ← goals.mapM addGoal
      let repeated := results.any fun | .leaves earlier => earlier == children | _ => false
      pure (if repeated || children.contains index then .useless else .leaves children)
  update index fun node => { node with results := node.results.set! position result }
  return result

/-- A proof whose moves cost at most `budget` along every path. -/
partial def prove (index budget : Nat) (depth := 0) : SearchM (Option Script) := do
  let { moves, proof, failedBelow, .. } ← node index
  if proof.isSome || budget < failedBelow || depth > 24 then return proof
  update index ({ · with failedBelow := budget + 1 })
  for move in moves, position in [0:moves.size] do
    if move.cost > budget || (← timeIsUp) then break
    let .leaves children ← resultOf index position | continue
    let some proofs ← (children.mapM fun child => OptionT.mk (prove child (budget - move.cost) (depth + 1))).run
      | continue
    let proof := move.script ++ match proofs with
      | [only] => only
      | first :: rest =>
        if rest.all (· == first) && first.length == 1 then first.map (s!"all_goals {·}")
        else proofs.flatMap (·.bulleted)
      | [] => []
    update index ({ · with proof })
    return proof
  return none

private def loopsIn (goal : MVarId) : MetaM (Array Expr) := goal.withContext do
  let target ← instantiateMVars (← goal.getType)
  let words ← vocabularyOf #[target]
  (← subterms #[target] (words.recursive.contains ·.getAppFn.constName)).filterM fun call =>
    return !(← whnfR (← inferType call)).isForall

/-- Gives a goal one more move for each loop that it runs. -/
def addInvariants (index : Nat) : SearchM Unit := do
  let { goal, state, .. } ← node index
  state.restore
  let mut (goal, prelude) := (goal, [])
  for stage in [0:4] do
    let terms ← goal.withContext do (#[← goal.getType] ++ (← hypotheses).map (·.type)).mapM instantiateMVars
    let plain := (← vocabularyOf terms).plain
    let tactic := #[s!"simp only{← listed plain} at *", "intros",
      s!"simp only{← listed plain (restatements terms)} at *", "simp only [*, ↓reduceIte]"][stage]!
    -- What is said of the loop must stay in the target, to be generalised with it.
    if tactic == "intros" && !(← loopsIn goal).isEmpty then continue
    if let some [next] ← runScript goal [tactic] 3000 then (goal, prelude) := (next, prelude ++ [tactic])
  let words ← vocabularyOf #[← instantiateMVars (← goal.getType)]
  let calls ← loopsIn goal
  let deadline ← read
  for call in calls.take 2 do
    let now ← IO.monoMsNow
    let some (some script) ← attempt 0 (byInvariant goal call words.plain (now + (deadline - now) / 2)) | continue
    update index fun node => { node with
      moves := #[{ script := prelude ++ script, cost := 0, effort := 10000 }] ++ node.moves
      results := #[.untried] ++ node.results, failedBelow := 0 }

/-- Drops each lemma and leading tactic that the rest of the proof does without. -/
def shorten (index : Nat) (proof : Script) : SearchM Script := do
  let { goal, state, .. } ← node index
  let closes (script : Script) : SearchM Bool := do
    state.restore
    return (← runScript goal script 8000) matches some []
  let mut proof := proof
  let { proved, assumed } := (← get).lemmas
  for lemma in (proved ++ assumed).reverse do
    let shorter := proof.without lemma
    if ← pure (shorter != proof) <&&> notM timeIsUp <&&> closes shorter then proof := shorter
  let mut position := 0
  while position + 1 < proof.length && !proof[position]!.startsWith "·" && !(← timeIsUp) do
    let line := proof[position]!
    let once := if line.startsWith "repeat " then [proof.set position (line.drop 7).copy] else []
    let shorter ← (proof.eraseIdx position :: once).findM? closes
    if shorter.all (·.length == proof.length) then position := position + 1
    proof := shorter.getD proof
  return proof

/-- Library search, which must first index the library, and so comes after the cheaper rounds. -/
def proveFromLibrary (index : Nat) : SearchM (Option Script) := do
  let { goal, state, .. } ← node index
  state.restore
  let some [] ← runScript goal ["exact?"] 200000 | return none
  let term ← goal.withContext do oneLine (← instantiateMVars (.mvar goal)).headBeta
  state.restore
  return if (← runScript goal [s!"exact {term}"] 5000) matches some [] then some [s!"exact {term}"] else none

end Checker.Search
