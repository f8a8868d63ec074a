import Checker.Goal

/-!
Turns a solution's source into evidence. This runs beside the solution's own code, so nothing here is
trusted: its checks only keep honest source faithful to the goal, and say what is wrong with it.
-/
namespace Checker.Solution
open Lean Compat

private def declares (target : Name) (command : Syntax) : Bool :=
  command.isOfKind ``Parser.Command.declaration && command[1].isOfKind ``Parser.Command.theorem &&
    command[1][1][0].getId.isSuffixOf target

private def sameConstant (a b : ConstantInfo) : Bool :=
  a.levelParams == b.levelParams && a.type == b.type &&
    a.value? (allowOpaque := true) == b.value? (allowOpaque := true) &&
    a.isInductive == b.isInductive && (!a.isInductive || a.inductiveVal!.ctors == b.inductiveVal!.ctors)

/-- The stored context's constants that `env` has unchanged. A lemma proved anew is evidence. -/
private def sharedContext (goal : Goal) (stored : Stored) (env : Kernel.Environment) : IO NameSet := do
  let mut shared := {}
  for name in stored.names do
    let some expected := goal.before.kernel.find? name | continue
    let unchanged := (env.find? name).any (sameConstant expected)
    if unchanged then shared := shared.insert name
    let harmless := match env.find? name with
      | some found => expected.isTheorem && (found.type == expected.type || !isWritten name)
      | none => !isWritten name
    unless unchanged || harmless do
      refuse s!"the solution changes or drops `{displayName name}` from the goal's context"
  return shared

/-- The levels at which `disproof` negates the statement. Those that it leaves open become 0. -/
private def refutedLevels (statement : ConstantVal) (disproof : Expr) : MetaM (List Level) := do
  let levels ← statement.levelParams.mapM fun _ => Meta.mkFreshLevelMVar
  discard <| observing? <|
    Meta.isDefEq (← Meta.inferType disproof) (mkNot (statement.instantiateTypeLevelParams levels))
  levels.mapM fun level => do
    let level ← instantiateLevelMVars level
    return if level.hasMVar then .zero else level

/-- In a split, the new theorems whose whole proof is `sorry`, stated over known constants alone. -/
private def subgoals (goal : Goal) (point : Point) (known : Name → Bool) : IO (NameMap Expr) :=
  (localConstants point.kernel goal.before.kernel).foldlM (init := {}) fun found info => do
    let isOpen := (info.value? (allowOpaque := true)).any (·.getLambdaBody.consumeMData.isSorry)
    unless info.isTheorem && isOpen do return found
    return found.insert info.name (← point.inspect (inlineConstants (!known ·) info.type))

private def requireStatement (goal : Goal) (stored : Stored) (request : Frame) (point : Point)
    (found : ConstantInfo) : IO Unit := do
  let expected := stored.statement
  if found.levelParams == expected.levelParams && found.type == expected.type then return
  unless ← sameStatement goal.before (← goal.withAuxiliaries stored, expected)
      (point, found.toConstantVal) (← request.get Bool "printed") do
    refuse s!"the solution changes the statement of `{displayName expected.name}`"

private def theoremIn (point : Point) (name : Name) : IO TheoremVal := do
  let some (.thmInfo found) := findDeclared point name
    | refuse s!"the solution has no theorem `{displayName name}`"
  return found

/-- Elaborates the request's third part, as a `solution`, a `disproof` or a `split`. -/
def judge (goal : Goal) (request : Frame) (screen : Syntax → IO Unit := fun _ => pure ()) :
    IO Frame := do
  let stored ← Stored.read (request.part 1)
  let source ← request.text 2
  let kind ← request.get String "kind"
  let statement := stored.statement
  let target := if kind == "disproof" then statement.name.appendAfter "_false" else statement.name
  let checkTwice ← request.get Bool "kernel"
  let steps ← elaborateFrom (← goal.startOf source) (inputOf source)
    { replayedLater := (!checkTwice && declares target ·), screen }
  requireNoErrors steps
  let point := endOf goal.start steps
  let env := point.kernel
  let found ← theoremIn point target
  let shared ← sharedContext goal stored env
  let known (name : Name) := isImported env name || shared.contains name
  let claim : Writer.M Unit ← if kind == "disproof" then
      let value := found.value.instantiateLevelParams found.levelParams
        (found.levelParams.map fun _ => .zero)
      let levels ← (← goal.withAuxiliaries stored).inspect
        (refutedLevels statement (← inlineSince goal.before point value))
      pure (Writer.refutes levels value)
    else
      requireStatement goal stored request point (.thmInfo found)
      pure <| Writer.proves <|
        found.value.instantiateLevelParams found.levelParams (statement.levelParams.map .param)
  let evidence ← Writer.run (write := claim) {
    env, known
    rename := inNamespace (← request.get String "namespace").toName
    assumed := ← if kind == "split" then subgoals goal point known else pure {} }
  return .of [("outcome", "elaborated")] #[evidence]

/-- Checks that the goal's source still means what is stored: the statement, and all that it uses. -/
def probe (goal : Goal) (request : Frame) : IO Frame := do
  let stored ← Stored.read (request.part 1)
  let steps ← elaborateFrom (← goal.startOf goal.source) (inputOf goal.source)
  requireNoErrors steps "the goal does not compile: "
  let point := endOf goal.start steps
  requireStatement goal stored request point (.thmInfo (← theoremIn point stored.statement.name))
  let restored ← { goal with context := #[] }.withAuxiliaries stored
  for name in stored.names do
    let spell (point : Point) := Writer.run { env := point.kernel, known := (· != name), binderNames := false }
      (Writer.constant name)
    if goal.before.kernel.constants.contains name then
      unless (← spell goal.before) == (← spell restored) do
        refuse s!"the stored `{displayName name}` is not the source's"
  return .of [("outcome", "admitted")]

end Checker.Solution
