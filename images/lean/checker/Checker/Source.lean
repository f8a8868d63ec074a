import Checker.Compat
import Checker.Stored

/-! Elaborates source text, and reports on it by position. -/
namespace Checker
open Lean Compat

def inputOf (source : String) : Parser.InputContext :=
  Parser.mkInputContext source "line" (normalizeLineEndings := false)

def startByte (stx : Syntax) : Nat := (stx.getPos?.map (·.byteIdx)).getD 0
def endByte (stx : Syntax) : Nat := (stx.getTailPos?.map (·.byteIdx)).getD 0

partial def findAll (stx : Syntax) (wanted : Syntax → Bool) : Array Syntax :=
  if wanted stx then #[stx] else stx.getArgs.flatMap (findAll · wanted)

/-- The state after the imports of the request's first part. -/
def beginFile (library : Environment) (request : Frame) : IO (String × Header × Point) := do
  let source ← request.text 0
  let (header, parser) ← parseHeader (inputOf source)
  return (source, header, ← Point.start library (← request.get String "module").toName
    (← request.get _ "options") parser)

/-- Elaborates commands until the file ends or the next one would start at byte `stop`. -/
def elaborateFrom (start : Point) (input : Parser.InputContext) (manner : Manner := {})
    (stop : Option Nat := none) : IO (Array Step) := do
  let mut steps := #[]
  let mut point := start
  while stop.all (point.parser.pos.byteIdx < ·) do
    let step ← point.step input manner
    steps := steps.push step
    point := step.after
    if Parser.isTerminalCommand step.command then break
  return steps

def endOf (start : Point) (steps : Array Step) : Point := (steps.back?.map (·.after)).getD start

def requireNoErrors (steps : Array Step) (heading := "") : IO Unit := do
  let texts ← (steps.toList.flatMap (·.errors) |>.take 8).mapM fun error => do
    let text ← error.data.toString
    let text := if text.length > 3000 then s!"{text.take 2000}\n…\n{text.takeEnd 1000}" else text
    return s!"line {error.pos.line}:{error.pos.column}: {text}"
  unless texts.isEmpty do refuse (heading ++ "\n".intercalate texts)

/-- Whether a person wrote this declaration, rather than Lean on their behalf. -/
def isWritten (name : Name) : Bool := !(privateToUserName name).isInternalDetail

def usesSorry (info : ConstantInfo) : Bool :=
  info.type.hasSorry || (info.value? (allowOpaque := true)).any (·.hasSorry)

/-- A declaration as its source names it, which in a `module` file may make it private. -/
def findDeclared (point : Point) (name : Name) : Option ConstantInfo :=
  point.kernel.find? name <|> point.kernel.find? (mkPrivateName point.env (privateToUserName name))

end Checker
