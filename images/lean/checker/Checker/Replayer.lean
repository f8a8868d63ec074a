import Checker.Axioms
import Checker.Compat
import Checker.Writer

/-!
The trusted judge. It reads plain data and calls the kernel: nothing here elaborates or runs a
submission. Environments are persistent values, so one request cannot change the next.
-/
namespace Checker.Replayer
open Lean

def maxSubgoals : Nat := 8

private def describe : Kernel.Exception → String
  | .unknownConstant _ name => s!"unknown constant `{name}`"
  | .alreadyDeclared _ name => s!"`{name}` is declared twice"
  | .declTypeMismatch .. => "it is not a proof of what it claims"
  | .thmTypeIsNotProp .. => "its statement is not a proposition"
  | .other message => message
  | _ => "it is not well typed"

private def accepted (label : String) : Except Kernel.Exception Kernel.Environment → IO Kernel.Environment
  | .ok env => pure env
  | .error .deterministicTimeout | .error .excessiveMemory | .error .deepRecursion =>
    throw (.resourceExhausted none 0 s!"the kernel ran out of room on {label}")
  | .error error => refuse s!"the kernel refuses {label}: {describe error}"

private def addChecked (env : Kernel.Environment) (declaration : Declaration) (label : String) :=
  accepted label (Compat.addChecked env declaration)

private def label (declaration : Declaration) (space := Name.anonymous) : String :=
  s!"`{displayName (declaration.getTopLevelNames.headD .anonymous) space}`"

private def assumableIn (request : Frame) : IO (Name → Bool) := do
  let names : Std.HashSet String := .ofArray (← request.get (Array String) "assumable")
  return fun name => !names.isEmpty && names.contains name.toString

private def restsOn (library : Axioms.Library) (env : Kernel.Environment) (assumable : Name → Bool)
    (subject : String) (roots : Array Name) : IO Json := do
  try return toJson ((← Axioms.check library env assumable roots).map toString)
  catch error => refuse s!"{subject} {error}"

/-- Checks newly admitted goals in full, once. Replays then load them without checking. -/
private def vet (library : Axioms.Library) (request : Frame) : IO Frame := do
  let document ← Stored.document (request.part 0)
  let assumable ← assumableIn request
  let env ← document.declarations.foldlM (fun env d => addChecked env d (label d)) library.env
  let verdicts ← document.statements.mapM fun statement => Frame.fields <$> rejecting do
    let assumed ← restsOn library env assumable "the statement" (← Axioms.constantsOf statement.type)
    let value := mkApp2 (.const ``sorryAx [.zero]) statement.type (toExpr false)
    let name := statement.name.num 0
    discard <| addChecked env (.thmDecl { statement with name, value }) "the statement"
    return .of [("outcome", "admitted"), ("assumed", assumed)]
  return .of [("outcome", "vetted"), ("statements", .arr verdicts)]

/-- Equal for two statements only if they mean the same: it spells out every local constant. -/
private def fingerprint (library : Axioms.Library) (env : Kernel.Environment) (goal : ConstantVal) :=
  let levelParams := (List.range goal.levelParams.length).map (Name.num .anonymous)
  Writer.run { env, known := library.env.constants.contains, binderNames := false } <|
    Writer.statement {
      name := .anonymous, levelParams, type := goal.instantiateTypeLevelParams (levelParams.map .param) }

/-- A sub-goal's fingerprint, and its stored form: the parent's context with a new statement. -/
private def storeSubgoal (library : Axioms.Library) (env : Kernel.Environment) (parent : Stored)
    (subgoal : ConstantVal) : IO (Array ByteArray) := do
  let constants ← Axioms.constantsOf subgoal.type
  unless constants.all env.constants.contains do
    refuse "a sub-goal may speak only of the library and the goal's context"
  let fingerprint ← fingerprint library env subgoal
  let name := Name.mkSimple s!"step_{(hash fingerprint % 10 ^ 10)}"
  return #[fingerprint, ← Writer.run { env, known := library.env.constants.contains } do
    parent.context.forM (·.getTopLevelNames.forM Writer.constant)
    Writer.statement { subgoal with name }]

/-- Returns the sub-goal that `declaration` states, if it is one. -/
private def screen (space : Name) (subgoals : Bool) (declaration : Declaration) :
    IO (Option ConstantVal) := do
  let label := label declaration space
  unless declaration.getTopLevelNames.all fun name => space.isPrefixOf name && name != space do
    refuse s!"the evidence declares {label} outside this goal's namespace"
  match declaration with
  | .thmDecl _ | .defnDecl { safety := .safe, .. } => return none
  | .axiomDecl v =>
    if subgoals && !v.isUnsafe then return some v.toConstantVal
    refuse s!"the proof depends on the new axiom {label}"
  | _ => refuse s!"the proof depends on {label}, which is not a theorem or a safe definition"

private def conclusion (statement : ConstantVal) : Option Reader.Claim → IO (TheoremVal × String)
  | some (.proves value) => pure ({ statement with value }, "solved")
  | some (.refutes levels value) => do
    unless levels.length == statement.levelParams.length && !levels.any (·.hasParam) do
      refuse "a disproof must give each universe a concrete level"
    let type := mkNot (statement.instantiateTypeLevelParams levels)
    pure ({ name := statement.name.appendAfter "_false", levelParams := [], type, value }, "disproved")
  | none => refuse "the evidence holds no proof"

private def exportAll (env : Kernel.Environment) (name : Name) : IO ByteArray :=
  Writer.run { env, known := fun _ => false, recursors := true } do
    Writer.line <| Json.compress <| json% { "meta": {
      "exporter": { "name": "potluck", "version": "1" },
      "lean": { "githash": $Lean.githash, "version": $Lean.versionString },
      "format": { "version": "3.1.0" } } }
    Writer.constant name

private def replay (library : Axioms.Library) (request : Frame) : IO Frame := do
  let stored ← Stored.read (request.part 0)
  let space := (← request.get String "namespace").toName
  let evidence ← IO.ofExcept <| (Reader.document (request.part 1)).mapError
    (s!"the evidence is refused at {·}")
  let context ← stored.context.foldlM (init := library.env) fun env declaration =>
    accepted (label declaration) (env.addDeclWithoutChecking declaration)
  let kind ← request.get String "kind"
  let subgoals ← evidence.declarations.filterMapM (screen space (kind == "split"))
  let (result, outcome) ← conclusion stored.statement evidence.claim
  unless (outcome == "disproved") == (kind == "disproof") do
    refuse s!"the evidence is not that of a {kind}"
  if subgoals.size > maxSubgoals then refuse s!"a split may have at most {maxSubgoals} sub-goals"
  -- Before the kernel sees the evidence, so that it is never asked to run compiled code.
  let assumed ← restsOn library context (← assumableIn request) "the proof"
    (evidence.mentioned ++ (← Axioms.constantsOf result.type))
  let env ← evidence.declarations.foldlM (fun env d => addChecked env d (label d space)) context
  let env ← addChecked env (.thmDecl result) "the proof"
  let parts ←
    if ← request.get Bool "export" then pure #[← exportAll env result.name]
    else if kind != "split" then pure #[]
    else pure <| #[← fingerprint library context stored.statement] ++
      (← subgoals.flatMapM (storeSubgoal library context stored))
  return .of [("outcome", outcome), ("assumed", assumed)] parts

def serve (header : Compat.Header) : IO Unit := do
  let library : Axioms.Library := { env := ← Compat.importForKernel header, clean := ← IO.mkRef {} }
  Frame.serve fun request => rejecting do
    if (← request.get String "op") == "vet" then vet library request else replay library request

end Checker.Replayer
