import Checker.AllowList
import Checker.Solution

/-! Rebuilds a solution that is to be compiled by others, letting through only allowed syntax. -/
namespace Checker.Confirm
open Lean

/--
The solution is the operator's bytes with helpers in `helpers` and a proof in `proof`, which the host
has checked. Replies with the helpers' names, since a new name can change what later text means.
-/
def run (goal : Goal) (request : Frame) : IO Frame := do
  let (helpersStart, helpersEnd) ← request.get (Nat × Nat) "helpers"
  let (proofStart, proofEnd) ← request.get (Nat × Nat) "proof"
  let theoremStart ← request.get Nat "theorem_start"
  let inHelpers (byte : Nat) := helpersStart ≤ byte && byte < helpersEnd
  let isOwn (byte : Nat) := !inHelpers byte && !(proofStart ≤ byte && byte < proofEnd)
  let names ← IO.mkRef #[]
  let sawTheorem ← IO.mkRef false
  let reply ← Solution.judge goal request fun command => do
    let (start, stop) := (startByte command, endByte command)
    -- Were the borders not those of commands, a comment could turn the operator's text into code.
    if inHelpers start && stop ≤ helpersEnd && !command.isOfKind ``Parser.Command.eoi then
      let some id := command.find? (·.isOfKind ``Parser.Command.declId)
        | refuse "only theorems and definitions may be added"
      names.modify (·.push (toString id[0].getId))
    else if start == theoremStart && stop == proofEnd then sawTheorem.set true
    else unless stop ≤ helpersStart || command.isOfKind ``Parser.Command.eoi ||
        (proofEnd ≤ start && (← sawTheorem.get)) do
      refuse "the added text does not end where the operator's begins"
    unless command.isOfKind ``Parser.Command.eoi do AllowList.require isOwn command
  return { reply with fields := reply.fields.setObjVal! "helpers" (toJson (← names.get)) }

end Checker.Confirm
