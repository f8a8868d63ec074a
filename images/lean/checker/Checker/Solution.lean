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

private def keepsContextText (goal : Goal) (source : String) : Bool :=
  let bytes := source.toUTF8
  goal.contextEnd > 0 && bytes[goal.contextEnd]?.any (· ≤ 32) &&
    bytes.extract 0 goal.contextEnd == goal.source.toUTF8.extract 0 goal.contextEnd

/-- Where to start on `source`: after the warm context when its text is unchanged. -/
def startOf (goal : Goal) (source : String) : IO Point := do
  if keepsContextText goal source then return goal.before.resumeAt goal.contextEnd
  let (header, parser) ← parseHeader (inputOf source)
  unless header.text == goal.header.text do refuse "the solution changes the goal's imports"
  return { goal.start with parser }

private def sameConstant (a b : ConstantInfo) : Bool :=
  a.levelParams == b.levelParams && a.type == b.type &&
    a.value? (allowOpaque := true) == b.value? (allowOpaque := true) &&
    (a.isInductive == b.isInductive) && (!a.isInductive || a.inductiveVal!.ctors == b.inductiveVal!.ctors)

/-- The stored context's constants that `env` has unchanged. A lemma proved anew is evidence. -/
def sharedContext (goal : Goal) (env : Kernel.Environment) : IO NameSet := do
  let original := goal.before.env.toKernelEnv
  let mut shared := {}
  for declaration in goal.stored.context do
    for name in declaration.getNames do
      let some expected := original.find? name | continue
      let unchanged := (env.find? name).any (sameConstant expected)
      if unchanged then shared := shared.insert name
      let harmless := match env.find? name with
        | some found => expected.isTheorem && (found.type == expected.type || name.isInternalDetail)
        | none => (privateToUserName name).isInternalDetail
      unless unchanged || harmless do
        refuse s!"the solution changes or drops `{displayName name}` from the goal's context"
  return shared

/-- Erases what restating a theorem may change: metadata, proofs, and the names of auxiliaries. -/
private partial def normalise (isAuxiliary : Name → Bool) (e : Expr) : MetaM Expr :=
  Meta.transform e (pre := fun e => do
    if ← Meta.isProof e then return .done (.const ``True.intro [])
    match e with
    | .mdata _ inner => return .visit inner
    | .const name levels =>
      unless isAuxiliary name do return .done e
      return .visit (← Core.instantiateValueLevelParams (← getConstInfo name) levels)
    | _ => return .continue) (skipConstInApp := false)

private def requireSameStatement (goal : Goal) (point : Point) (input : Parser.InputContext)
    (shared : NameSet) (found : ConstantInfo) : IO Unit := do
  let expected := goal.stored.statement
  let changed := s!"the solution changes the statement of `{displayName expected.name}`"
  unless found.levelParams.length == expected.levelParams.length do refuse changed
  let type := found.instantiateTypeLevelParams (expected.levelParams.map .param)
  if type == expected.type then return
  let normalForm (point : Point) (type : Expr) := Prod.fst <$> point.run input do
    Elab.Command.liftTermElabM <| withoutExporting do
      let env ← getEnv
      normalise (e := type) fun name => !shared.contains name && !env.isImportedConst name &&
        (env.find? name).any (·.isDefinition) && (privateToUserName name).isInternalDetail
  let auxiliaries := goal.stored.context.filter (!·.getTopLevelNames.any goal.before.env.contains)
  let (_, original) ← goal.before.run input <| Elab.Command.liftCoreM (auxiliaries.forM (addDecl ·))
  unless (← normalForm point type) == (← normalForm original expected.type) do refuse changed

/-- The levels at which `disproof` negates the statement. Those that it leaves open become 0. -/
private def refutedLevels (statement : ConstantVal) (disproof : Expr) : MetaM (List Level) := do
  let levels ← statement.levelParams.mapM fun _ => Meta.mkFreshLevelMVar
  discard <| observing? <|
    Meta.isDefEq (← Meta.inferType disproof) (mkNot (statement.instantiateTypeLevelParams levels))
  levels.mapM fun level => do
    let level ← instantiateLevelMVars level
    return if level.hasMVar then .zero else level

/-- Whether a theorem's whole proof is `sorry`, which in a split marks a sub-goal. -/
def isLeftOpen (info : ConstantInfo) : Bool :=
  info.isTheorem && (info.value? (allowOpaque := true)).any (·.getLambdaBody.consumeMData.isSorry)

/-- Elaborates the request's third part, as a `proof`, a `disproof` or a `split`. -/
def judge (goal : Goal) (request : Frame) : IO Frame := do
  let source ← request.text 2
  let input := inputOf source
  let kind ← request.get String "kind"
  let statement := goal.stored.statement
  let target := if kind == "disproof" then statement.name.appendAfter "_false" else statement.name
  let checkTwice ← request.get Bool "kernel"
  let steps ← elaborateFrom (← startOf goal source) input (!checkTwice && declares target ·)
  requireNoErrors steps
  let point := (steps.back?.map (·.after)).getD goal.start
  let env := point.env.toKernelEnv
  let some found@(.thmInfo { value, .. }) := env.find? target
    | refuse s!"the solution has no theorem `{displayName target}`"
  let shared ← sharedContext goal env
  let claim : Writer.M Unit ← if kind == "disproof" then
      let value := value.instantiateLevelParams found.levelParams (found.levelParams.map fun _ => .zero)
      let (levels, _) ← point.run input (Elab.Command.liftTermElabM (refutedLevels statement value))
      pure (Writer.refutes levels value)
    else
      requireSameStatement goal point input shared found
      pure <| Writer.proves <|
        value.instantiateLevelParams found.levelParams (statement.levelParams.map .param)
  let evidence ← Writer.run (write := claim) {
    env
    known := fun name => isImported env name || shared.contains name
    rename := inNamespace (← request.get String "namespace").toName
    assumed := fun name => kind == "split" && (env.find? name).any isLeftOpen }
  return .of [("outcome", "elaborated")] #[evidence]

end Checker.Solution
