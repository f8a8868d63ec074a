import Checker.Terms
import Checker.Writer

/-! Elaborates a goal's own source: in full to admit it, and up to its theorem to judge solutions. -/
namespace Checker
open Lean Compat

/-- A goal whose context is elaborated, ready to fork for each candidate. -/
structure Goal where
  source : String
  header : Header
  /-- The state after the imports. -/
  start : Point
  /-- The commands before the theorem, and the byte at which the last of them ends. -/
  context : Array Step
  contextEnd : Nat

/-- The state before the theorem. -/
def Goal.before (goal : Goal) : Point := endOf goal.start goal.context

/-- Writes the part of a file's context that goals store. Compiler helpers never occur in a proof. -/
def storeContext (constants : Array ConstantInfo) : Writer.M Unit :=
  constants.forM fun info => do
    unless info.isUnsafe || info.isPartial || (info.name matches .str _ "_sunfold") ||
        (info.isTheorem && !usesSorry info) do
      Writer.constant info.name

/-- The part of a declaration from `:=` on, or its cases. -/
def bodyOf (command : Syntax) : Option Syntax :=
  command.find? fun part => [``Parser.Command.declValSimple, ``Parser.Command.declValEqns,
    ``Parser.Command.whereStructInst].contains part.getKind

/-- Where a theorem's command lies in its source. -/
def placeOf (name : Name) (contextEnd : Nat) (command : Syntax) : List (String × Json) :=
  [("theorem", displayName name), ("context_end", toJson contextEnd),
    ("theorem_start", toJson (startByte command)), ("theorem_end", toJson (endByte command)),
    ("body_start", toJson (((bodyOf command).map startByte).getD (endByte command)))]

namespace Goal

private def agreeUpTo (stop : Nat) (a b : String) : Bool :=
  a.toUTF8.extract 0 stop == b.toUTF8.extract 0 stop

/-- Goals of one file share their commands, so that a file is elaborated once however many it has. -/
def reopen (library : Environment) (request : Frame) (neighbour : Option Goal) : IO Goal := do
  let (source, header, start) ← beginFile library request
  let contextEnd ← request.get Nat "context_end"
  let neighbour := neighbour.filter fun n => agreeUpTo (min contextEnd n.contextEnd) source n.source
  let shared := (neighbour.map (·.context.takeWhile (endByte ·.command ≤ contextEnd))).getD #[]
  let resumed := (shared.back?.map fun last => last.after.resumeAt (endByte last.command)).getD start
  let steps ← elaborateFrom resumed (inputOf source) (stop := contextEnd)
  requireNoErrors steps "the goal does not compile here: "
  return { source, header, start, context := shared ++ steps, contextEnd }

/-- The last theorem that uses `sorry` itself, with the index of its command. -/
private def findTarget (start : Point) (steps : Array Step) : IO (ConstantVal × Nat) := do
  let sorried := (localConstants (endOf start steps).kernel).filter fun info =>
    isWritten info.name && usesSorry info
  let placed := (sorried.filter (·.isTheorem)).map fun info =>
    (info.toConstantVal, steps.findIdx (·.after.kernel.constants.contains info.name))
  if let some target := placed.getMax? (·.2 < ·.2) then return target
  if let some info := sorried[0]? then
    refuse s!"the `sorry` in `{displayName info.name}` stands for data, not for a proof"
  refuse "no named theorem is left as `sorry`"

def admit (library : Environment) (request : Frame) : IO (Goal × Frame) := do
  let (source, header, start) ← beginFile library request
  let steps ← elaborateFrom start (inputOf source)
  requireNoErrors steps "the goal does not compile: "
  let (statement, index) ← findTarget start steps
  let some { after, command, .. } := steps[index]? | refuse "the theorem is missing"
  let before := endOf start (steps.take index)
  let contextEnd := ((steps.take index).back?.map (endByte ·.command)).getD 0
  let stored ← Writer.run { env := after.kernel, known := isImported after.kernel } do
    storeContext (localConstants before.kernel)
    Writer.statement statement
  return ({ source, header, start, context := steps.take index, contextEnd },
    .of (("outcome", "admitted") :: placeOf statement.name contextEnd command) #[stored])

private def keepsContextText (goal : Goal) (source : String) : Bool :=
  goal.contextEnd > 0 && source.toUTF8[goal.contextEnd]?.any (· ≤ 32) &&
    agreeUpTo goal.contextEnd source goal.source

/-- Where to start on a solution: after the warm context when its text is unchanged. -/
def startOf (goal : Goal) (source : String) : IO Point := do
  if goal.keepsContextText source then return goal.before.resumeAt goal.contextEnd
  let (header, parser) ← parseHeader (inputOf source)
  unless header.text == goal.header.text do refuse "the solution changes the goal's imports"
  return { goal.start with parser }

/-- The state before the theorem, with what the stored statement needs beyond it. -/
def withAuxiliaries (goal : Goal) (stored : Stored) : IO Point := do
  let missing := stored.context.filter (!·.getTopLevelNames.any goal.before.kernel.constants.contains)
  Prod.snd <$> goal.before.run (inputOf "") (Elab.Command.liftCoreM (missing.forM (addDecl ·)))

end Goal
end Checker
