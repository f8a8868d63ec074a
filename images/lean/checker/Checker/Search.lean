import Checker.Goal
import Checker.Lift
import Checker.Search.Counterexample
import Checker.Search.Tree

/-! The key-free search, on the holes of a partial proof or on the negation of a goal. -/
namespace Checker.Search
open Lean Elab Meta Compat

private def lastRound : Nat := 9
private def invariantRound : Nat := 1
private def libraryRound : Nat := 3

private def proveGoal (type : Expr) (deadline rounds : Nat) (assumable : Array String := #[]) :
    TermElabM (Option Script) := do
  let best ← IO.mkRef none
  let search : SearchM Unit := do
    let root ← addGoal (← mkFreshExprSyntheticOpaqueMVar type).mvarId!
    for budget in [0:rounds + 1] do
      if ← timeIsUp then break
      if budget == libraryRound then
        if let some proof ← proveFromLibrary root then return ← best.set (some proof)
      if budget == invariantRound then addInvariants root
      if let some proof ← prove root budget then
        best.set (some proof)
        return ← best.set (some (← shorten root proof))
  discard <| interruptedAt deadline do
    let lemmas ← if rounds == 0 then pure none else attempt 20000 (lemmasFor type assumable)
    (search deadline).run' (.citing (lemmas.getD {}))
  best.get

private def deadlineOf (request : Frame) : IO Nat :=
  return (← IO.monoMsNow) + (← request.get Nat "search_milliseconds")

private def describeError (input : Parser.InputContext) (error : Message) : IO Json :=
  return json% {
    start: $((input.fileMap.ofPosition error.pos).byteIdx),
    unsolved: $((← error.data.toString).startsWith "unsolved goals") }

/--
Elaborates the request's third part. Replies with its first error, or else with each hole and the
script that closes it. With `lift`, a hole that stays open also comes as a theorem of its own.
-/
def fill (goal : Goal) (request : Frame) : IO Frame := do
  let deadline ← deadlineOf request
  let source ← request.text 2
  let input := inputOf source
  let mut point ← goal.startOf source
  let mut holes := #[]
  for step in ← elaborateFrom point input { infoTrees := true } do
    if let some error := step.errors.head? then
      return .of [("outcome", "error"), ("error", ← describeError input error)]
    if goal.contextEnd < endByte step.command then
      holes := holes ++ (← holesOf point step).map (·, point, step)
    point := step.after
  let assumable ← request.get _ "assumable"
  let search (hole : Hole) (before : Point) (deadline rounds : Nat) :=
    -- The hole's own environment has its auxiliaries, but may have the unproved theorem too.
    let tooNew := (localConstants hole.context.env.toKernelEnv before.kernel).any (isWritten ·.name)
    hole.inside (if tooNew then before.env else hole.context.env) (proveGoal hole.type deadline rounds assumable)
  let rounds ← request.get Nat "rounds"
  let mut scripts ← holes.mapM fun (hole, before, _) =>
    if holes.size > 1 then search hole before deadline 0 else pure none
  for (hole, before, _) in holes, index in [0:holes.size] do
    if scripts[index]!.isNone then
      let now ← IO.monoMsNow
      let share := (deadline - now) / ((scripts.extract index).filter (·.isNone)).size
      scripts := scripts.set! index (← search hole before (now + share) (min rounds lastRound))
  let lift ← request.get Bool "lift"
  let base := privateToUserName (← Stored.read (request.part 1)).statement.name
  let replies ← holes.mapIdxM fun index (hole, before, step) => do
    let place := [("start", toJson hole.start), ("stop", toJson hole.stop),
      ("is_tactic", toJson hole.isTactic), ("script", toJson scripts[index]!)]
    unless lift && scripts[index]!.isNone do return Json.mkObj place
    let lifted ← Lift.hole before step.after hole (base.appendAfter s!"_part_{index + 1}")
    return Json.mkObj <| place ++ [("lifted", toJson lifted.text), ("use", toJson lifted.use)]
  return .of [("outcome", "holes"), ("holes", .arr replies)]

/-- Replies with the negation of the goal as a theorem, and a script for it if one is found. -/
def refute (goal : Goal) (request : Frame) : IO Frame := do
  let deadline ← deadlineOf request
  let stored ← Stored.read (request.part 1)
  let statement := stored.statement
  let claim := statement.instantiateTypeLevelParams (statement.levelParams.map fun _ => .zero)
  let point ← goal.withAuxiliaries stored
  let script ← point.inspect do
    let now ← IO.monoMsNow
    if let some (some script) ← interruptedAt deadline (counterexample claim (now + (deadline - now) * 3 / 4)) then
      return some script
    proveGoal (mkNot claim) deadline (rounds := 0)
  let text ← Lift.theoremText goal.before point
    { name := statement.name.appendAfter "_false", levelParams := [], type := mkNot claim }
  return .of [("outcome", "negated"), ("text", text), ("script", toJson script)]

end Checker.Search
