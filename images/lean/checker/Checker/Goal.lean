import Checker.Compat
import Checker.Stored
import Checker.Writer

/-! Elaborates a goal's own source: in full to admit it, and up to its theorem to judge solutions. -/
namespace Checker
open Lean Compat

def inputOf (source : String) : Parser.InputContext :=
  Parser.mkInputContext source "line" (normalizeLineEndings := false)

def describeErrors (errors : List Message) : IO String := do
  let texts ← (errors.take 8).mapM fun error => do
    let text ← error.data.toString
    let text := if text.length > 3000 then s!"{text.take 2000}\n…\n{text.takeEnd 1000}" else text
    return s!"line {error.pos.line}:{error.pos.column}: {text}"
  return "\n".intercalate texts

/-- Elaborates commands until the file ends or the next one would start at byte `stop`. -/
def elaborateFrom (start : Point) (input : Parser.InputContext) (replayedLater : Syntax → Bool)
    (stop : Option Nat := none) : IO (Array Step) := do
  let mut steps := #[]
  let mut point := start
  while stop.all (point.parser.pos.byteIdx < ·) do
    let step ← point.step input replayedLater
    steps := steps.push step
    point := step.after
    if Parser.isTerminalCommand step.command then break
  return steps

def requireNoErrors (steps : Array Step) : IO Unit := do
  let errors := steps.toList.flatMap (·.errors)
  unless errors.isEmpty do refuse (← describeErrors errors)

/-- A goal whose context is elaborated, ready to fork for each candidate. -/
structure Goal where
  source : String
  header : Header
  /-- The state after the imports. -/
  start : Point
  /-- The state before the theorem, and the byte at which the command before it ends. -/
  before : Point
  contextEnd : Nat
  stored : Stored

namespace Goal

private def begin (library : Environment) (request : Frame) : IO (String × Header × Point) := do
  let source ← request.text 0
  let (header, parser) ← parseHeader (inputOf source)
  return (source, header, ← Point.start library (← request.get String "module").toName
    (← request.get _ "options") parser)

/-- Opens an admitted goal, whose stored form is the request's second part. -/
def reopen (library : Environment) (request : Frame) : IO Goal := do
  let (source, header, start) ← begin library request
  let contextEnd ← request.get Nat "context_end"
  let steps ← elaborateFrom start (inputOf source) (fun _ => true) contextEnd
  try requireNoErrors steps catch error => refuse s!"the goal does not compile here: {error}"
  let before := (steps.back?.map (·.after)).getD start
  return { source, header, start, before, contextEnd, stored := ← Stored.read (request.part 1) }

private def isWritten (name : Name) : Bool := !(privateToUserName name).isInternalDetail

/-- The last theorem that uses `sorry` itself, with the index of its command. -/
private def findTarget (steps : Array Step) : IO (ConstantVal × Nat) := do
  let sorried := (steps.back?.map (localConstants ·.after.env.toKernelEnv)).getD #[] |>.filter
    fun info => isWritten info.name && (info.value? (allowOpaque := true)).any (·.hasSorry)
  let placed := (sorried.filter (·.isTheorem)).map fun info =>
    (info.toConstantVal, steps.findIdx (·.after.env.toKernelEnv.constants.contains info.name))
  if let some target := placed.getMax? (·.2 < ·.2) then return target
  if let some info := sorried[0]? then
    refuse s!"the `sorry` in `{displayName info.name}` stands for data, not for a proof"
  refuse "no named theorem is left as `sorry`"

/-- Writes the context that `before` holds, then `statement` with its auxiliaries from `after`. -/
def store (before after : Kernel.Environment) (statement : ConstantVal) : IO ByteArray :=
  Writer.run { env := after, known := isImported after } do
    for info in localConstants before do
      -- Compiler and unfolding helpers never occur in a proof. One that did would go with it.
      unless info.isUnsafe || info.isPartial || info.name matches .str _ "_sunfold" do
        Writer.constant info.name
    Writer.axiom statement

def admit (library : Environment) (request : Frame) : IO (Goal × Frame) := do
  let (source, header, start) ← begin library request
  let steps ← elaborateFrom start (inputOf source) (fun _ => true)
  try requireNoErrors steps catch error => refuse s!"the goal does not compile: {error}"
  let some { after, command, .. } := steps[(← findTarget steps).2]? | unreachable!
  let (statement, index) ← findTarget steps
  let previous := if index == 0 then none else steps[index - 1]?
  let before := (previous.map (·.after)).getD start
  let byteOf (position : Option String.Pos.Raw) : Nat := (position.map (·.byteIdx)).getD 0
  let contextEnd := byteOf (previous >>= (·.command.getTailPos?))
  let bytes ← store before.env.toKernelEnv after.env.toKernelEnv statement
  let body := command.find? (·.isOfKind ``Parser.Command.declValSimple)
  let reply := Frame.of [("outcome", "admitted"), ("theorem", displayName statement.name),
    ("context_end", toJson contextEnd), ("theorem_start", byteOf command.getPos?),
    ("body_start", byteOf (body >>= (·.getPos?))), ("theorem_end", byteOf command.getTailPos?)] #[bytes]
  return ({ source, header, start, before, contextEnd, stored := ← Stored.read bytes }, reply)

end Goal
end Checker
