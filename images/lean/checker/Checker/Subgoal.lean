import Checker.Goal
import Checker.Lift

/-! Gives a sub-goal, which the replayer has stored as a term, the text that volunteers work on. -/
namespace Checker.Subgoal
open Lean

/-- The sub-goal's stored form is the request's second part. -/
def restate (parent : Goal) (request : Frame) : IO Frame := do
  let stored ← Stored.read (request.part 1)
  let text ← Lift.theoremText parent.before (← parent.withAuxiliaries stored) stored.statement
  return .of [("outcome", "restated"), ("theorem", displayName stored.statement.name), ("text", text)]

end Checker.Subgoal
