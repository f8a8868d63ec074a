import Checker.Axioms
import Checker.Compat
import Checker.Writer

/-!
The trusted judge. It reads plain data and calls the kernel: nothing here elaborates or runs a
submission. Environments are persistent values, so one request cannot change the next.
-/
namespace Checker.Replayer
open Lean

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

private def load (library : Axioms.Library) (stored : Stored) : IO Kernel.Environment :=
  stored.context.foldlM (init := library.env) fun env declaration =>
    accepted (label declaration) (env.addDeclWithoutChecking declaration)

private def restsOn (library : Axioms.Library) (env : Kernel.Environment) (request : Frame)
    (subject : String) (roots : Array Name) : IO (Array String) := do
  let assumable : Std.HashSet String := .ofArray (← request.get (Array String) "assumable")
  let isAssumable (name : Name) := !assumable.isEmpty && assumable.contains name.toString
  try return (← Axioms.check library env isAssumable roots).map toString
  catch error => refuse s!"{subject} {error}"

/-- Checks a newly admitted goal in full, once. Replays then load it without checking. -/
private def vet (library : Axioms.Library) (request : Frame) : IO Frame := do
  let stored ← Stored.read (request.part 0)
  discard <| restsOn library (← load library stored) request "the statement"
    (← Axioms.constantsOf stored.statement.type)
  let mut env := library.env
  for declaration in stored.context do
    env ← addChecked env declaration (label declaration)
  let claim := Declaration.thmDecl { stored.statement with
    value := mkApp2 (.const ``sorryAx [.zero]) stored.statement.type (toExpr false) }
  discard <| addChecked env claim "the statement"
  return .of [("outcome", "admitted")]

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
  let mut env ← load library stored
  let kind ← request.get String "kind"
  let subgoals ← evidence.declarations.filterMapM (screen space (kind == "split"))
  let (result, outcome) ← conclusion stored.statement evidence.claim
  unless (outcome == "disproved") == (kind == "disproof") do
    refuse s!"the evidence is not that of a {kind}"
  -- Before the kernel sees the evidence, so that it is never asked to run compiled code.
  let assumed ← restsOn library env request "the proof"
    (evidence.mentioned ++ (← Axioms.constantsOf result.type))
  for declaration in evidence.declarations do
    env ← addChecked env declaration (label declaration space)
  env ← addChecked env (.thmDecl result) "the proof"
  let exported ← if ← request.get Bool "export" then exportAll env result.name else pure .empty
  return .of [("outcome", outcome), ("assumed", toJson assumed),
    ("subgoals", toJson (subgoals.map (displayName ·.name space)))] #[exported]

def serve (header : Compat.Header) : IO Unit := do
  let library : Axioms.Library := { env := ← Compat.importForKernel header, clean := ← IO.mkRef {} }
  Frame.serve fun request => rejecting do
    if (← request.get String "op") == "vet" then vet library request else replay library request

end Checker.Replayer
