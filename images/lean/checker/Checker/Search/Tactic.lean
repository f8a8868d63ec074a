import Lean

/-! Runs tactics given as text, so that what the search finds is the proof that it reports. -/
namespace Checker.Search
open Lean Elab Meta

/-- Lines of tactics, indented relative to the first. -/
abbrev Script := List String

def Script.bulleted : Script → Script
  | [] => []
  | first :: rest => s!"· {first}" :: rest.map (s!"  {·}")

/-- Runs `action` within `effort` thousand heartbeats, or gives `none`. -/
def attempt (effort : Nat) (action : TermElabM α) : TermElabM (Option α) :=
  withTheReader Core.Context ({ · with maxHeartbeats := effort * 1000 }) <| withCurrHeartbeats <|
    tryCatchRuntimeEx (some <$> action) fun _ => pure none

/-- Gives `none` at the deadline, even in the middle of a tactic. There is no other limit. -/
def interruptedAt (deadline : Nat) (action : TermElabM α) : TermElabM (Option α) := do
  if (← IO.monoMsNow) ≥ deadline then return none
  let token ← IO.CancelToken.new
  discard <| BaseIO.asTask (prio := .dedicated) do
    while !(← token.isSet) && (← IO.monoMsNow) < deadline do IO.sleep 10
    token.set
  -- The usual instance lets an interruption pass.
  let _ : MonadExceptOf Exception TermElabM := MonadAlwaysExcept.except
  try some <$> withTheReader Core.Context ({ · with maxHeartbeats := 0, cancelTk? := token }) action
  catch _ => pure none
  finally token.set

/-- The goals that `script` leaves. A tactic that the imports lack fails like any other. -/
def runScript (goal : MVarId) (script : Script) (effort : Nat) : TermElabM (Option (List MVarId)) :=
  attempt effort <| Term.withoutErrToSorry do
    let tactic ← ofExcept (Parser.runParserCategory (← getEnv) `tactic s!"({"\n ".intercalate script})")
    Core.resetMessageLog
    let goals ← Tactic.run goal (Tactic.withoutRecover (Tactic.evalTactic tactic))
    -- Goals that share a metavariable could not be solved apart.
    let entangled ← goals.anyM fun goal => goal.withContext do
      return (← instantiateMVars (← goal.getType)).hasExprMVar || !(← isProp (← goal.getType))
    if entangled || (← MonadLog.hasErrors) || (← instantiateMVars (.mvar goal)).hasSyntheticSorry then
      failure
    return goals

def oneLine (e : Expr) : MetaM String :=
  withOptions (·.setBool `pp.deepTerms true) do
    let lines := ((← ppExpr e).pretty (width := 100000)).replace "⋯" "_" |>.splitOn "\n"
    return " ".intercalate (lines.map (·.trimAscii.copy))

def argument (e : Expr) : MetaM String := do
  let text ← oneLine e
  return if text.toList.any [' ', '-'].contains then s!"({text})" else text

def hypotheses : MetaM (Array LocalDecl) := do
  (← getLCtx).decls.toArray.filterMap id |>.filterM fun l =>
    pure !l.isImplementationDetail <&&> isProp l.type

/-- The definitions of this file or project that a goal mentions, at any depth. -/
structure Vocabulary where
  plain : Array Name := #[]
  recursive : Array Name := #[]

def vocabularyOf (terms : Array Expr) : MetaM Vocabulary := do
  let env ← getEnv
  let isOurs (name : Name) := (env.getModuleIdxFor? name).all fun index =>
    env.header.moduleNames[index.toNat]!.getRoot == env.mainModule.getRoot
  let mut pending := terms.flatMap (·.getUsedConstants) |>.toList
  let mut seen : NameSet := {}
  let mut found : Vocabulary := {}
  while found.plain.size + found.recursive.size < 16 do
    let name :: rest := pending | break
    pending := rest
    if seen.contains name || !isOurs name then continue
    seen := seen.insert name
    let some (.defnInfo definition) := env.find? name | continue
    if isAuxRecursor env name || isNoConfusion env name || env.isProjectionFn name ||
      (name matches .str _ "ctorIdx") || (← isMatcher name) then continue
    pending := pending ++ definition.value.getUsedConstants.toList
    if (privateToUserName name).isInternalDetail || (← isInstance name) then continue
    found ← if ← isRecursiveDefinition name then pure { found with recursive := found.recursive.push name }
      else pure { found with plain := found.plain.push name }
  return found

/-- ` [a, b]`, or nothing. -/
def listed (names : Array Name) (lemmas : List String := []) : MetaM String := do
  let shown ← names.toList.mapM (unresolveNameGlobalAvoidingLocals? ·)
  let shown := shown.filterMap (·.map toString) ++ lemmas
  return if shown.isEmpty then "" else s!" [{", ".intercalate shown}]"

end Checker.Search
