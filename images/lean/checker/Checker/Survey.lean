import Checker.Goal
import Checker.Lift

/-! Turns every `sorry` of a project's file into a goal, in one pass over the file. -/
namespace Checker.Survey
open Lean Compat

private structure State where
  writer : Writer.State := {}
  /-- The declarations that `writer` has been offered. -/
  written : Option Kernel.Environment := none
  holes : Array Json := #[]
  /-- The index in `holes` of each `sorry`. -/
  indices : Std.HashMap Expr Nat := {}

private abbrev M := StateRefT State IO

/-- Appends a goal to the file's stored text, and returns the length of the prefix that holds it. -/
private def store (before after : Point) (statement : ConstantVal) : M Nat := do
  let (writer, written) ← modifyGet fun s =>
    ((s.writer, s.written), { s with writer := {}, written := before.kernel })
  let write : Writer.M Unit := do
    storeContext (localConstants before.kernel written)
    Writer.statement statement
  let (_, writer) ← (write { env := after.kernel, known := isImported after.kernel }).run writer
  modifyGet fun s => (writer.out.utf8ByteSize, { s with writer })

/-- The theorem that a command declares, when the hole is all of its proof. -/
private def wholeProofOf (command : Syntax) (declared : Array ConstantInfo) (hole : Hole) :
    Option ConstantVal := do
  let #[.thmInfo info] := declared | none
  let body ← bodyOf command
  let words := (findAll body fun s => s.isAtom || s.isIdent).filter (!["by", ":="].contains ·.getAtomVal)
  guard (words.map startByte == #[hole.start] && endByte command == hole.stop)
  guard (command.find? (·.isOfKind ``Parser.Command.instance)).isNone
  return info.toConstantVal

/-- The variables that Lean added to a theorem because a name in it was unbound. -/
private def autoBound (before : Point) (command : Syntax) (statement : ConstantVal) : List String :=
  let isBinder (s : Syntax) := s.isOfKind ``Parser.Term.implicitBinder ||
    s.isOfKind ``Parser.Term.explicitBinder || s.isOfKind ``Parser.Term.strictImplicitBinder
  let bound := (#[command] ++ before.scope.varDecls.map (·.raw)).flatMap (findAll · isBinder)
    |>.flatMap (·[1].getArgs.map (·.getId))
  let rec leading : Expr → List Name
    | .forallE name _ body .implicit => name :: leading body
    | _ => []
  (leading statement.type).filter (fun name => !name.hasMacroScopes && !bound.contains name)
    |>.map toString

private def freshName (after : Point) (base : Name) (ordinal : Nat) : Name := Id.run do
  let mut name := base.appendAfter s!"_step_{ordinal}"
  while (findDeclared after name).isSome do name := name.appendAfter "'"
  return name

private def surveyCommand (input : Parser.InputContext) (before : Point) (contextEnd : Nat)
    (step : Step) : M Unit := do
  let holes ← holesOf before step
  if holes.isEmpty then return
  let { command, after, .. } := step
  let constants := localConstants after.kernel before.kernel
  let declared := constants.filter fun info => isWritten info.name &&
    (declRangeExt.find? after.env info.name (level := .private)).isSome
  let owner := ((declared[0]? <|> constants[0]?).map fun (info : ConstantInfo) => privateToUserName info.name).getD `unnamed
  let attributes := (findAll command (·.isOfKind ``Parser.Term.attrInstance)).map fun s =>
    String.fromUTF8! (input.inputString.toUTF8.extract (startByte s) (endByte s))
  for hole in holes, ordinal in [1:holes.size + 1] do
    let place := [("start", toJson hole.start), ("stop", toJson hole.stop),
      ("is_tactic", toJson hole.isTactic), ("declaration", toJson (toString owner)),
      ("attributes", toJson attributes),
      ("line", toJson (input.fileMap.toPosition ⟨hole.start⟩).line)]
    let goal ← try
      match guard (holes.size == 1) *> wholeProofOf command declared hole with
      | some statement =>
        pure <| [("stored_end", toJson (← store before after statement)),
          ("auto_bound", toJson (autoBound before command statement))] ++
          placeOf statement.name contextEnd command
      | none =>
        let name := freshName after (before.scope.currNamespace ++ .mkSimple owner.getString!) ordinal
        let lifted ← Lift.hole before after hole name
        pure [("stored_end", toJson (← store before after lifted.statement)),
          ("theorem", toJson (displayName name)), ("context_end", toJson contextEnd),
          ("command_start", toJson (startByte command)), ("lifted", toJson lifted.text), ("use", toJson lifted.use)]
      catch error => pure [("reason", toJson (toString error))]
    modify fun s => { s with
      indices := s.indices.insert hole.label s.holes.size
      holes := s.holes.push (.mkObj (place ++ goal)) }

/--
Replies with each hole, and for each constant that has `sorry`s the holes that they are, or `null`
when one of them is not in the source. The stored forms are prefixes of the reply's first part.
-/
def run (library : Environment) (request : Frame) : IO Frame := do
  let (source, _, start) ← beginFile library request
  let input := inputOf source
  let mut (state, point, contextEnd) := (({} : State), start, 0)
  repeat
    let step ← point.step input { infoTrees := true }
    requireNoErrors #[step] "the file does not compile: "
    state := (← (surveyCommand input point contextEnd step).run state).2
    (point, contextEnd) := (step.after, endByte step.command)
    if Parser.isTerminalCommand step.command then break
  let owners ← ((localConstants point.kernel).filter usesSorry).toList.filterMapM fun info => do
    let (labels, unlabelled) ← sorriesIn info
    return if info.isUnsafe || info.isPartial then none else
      some (toString info.name, toJson (if unlabelled then none else labels.mapM state.indices.get?))
  return .of [("outcome", "surveyed"), ("holes", .arr state.holes), ("owners", .mkObj owners)]
    #[state.writer.out.toUTF8]

/-- Compiles a whole file, with the kernel on. -/
def rebuild (library : Environment) (request : Frame) : IO Frame := do
  let (source, _, start) ← beginFile library request
  requireNoErrors (← elaborateFrom start (inputOf source) { replayedLater := fun _ => false })
  return .of [("outcome", "compiled")]

end Checker.Survey
