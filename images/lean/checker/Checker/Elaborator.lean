import Checker.Confirm
import Checker.Search
import Checker.Statement
import Checker.Subgoal
import Checker.Suggest
import Checker.Survey

/-!
The fork server. One process holds the imports; it forks one for each recent file, which elaborates
the context and forks again for each candidate. So no stranger's code can affect its parent.
-/
namespace Checker.Elaborator
open Lean Compat

def goalsKept : Nat := 4
def maxReplyBytes : Nat := 1 <<< 27

private structure Child where
  pid : Posix.ProcessId
  channel : Posix.Descriptor

private def spawn (main : Posix.Descriptor → IO Unit) : IO Child := do
  let (ours, theirs) ← Posix.socketPair
  let pid ← Posix.fork
  if pid == 0 then
    try main (← Posix.keepOnly theirs) finally Posix.exit
  Posix.close theirs
  return { pid, channel := ours }

/-- Waits for the child, and explains its end for the case that it gave no reply. -/
private def Child.finish (child : Child) : IO Frame := do
  Posix.close child.channel
  return match ← Posix.wait child.pid with
    | 0 => .rejected "the file ends Lean's process before it is judged"
    | 265 => .limit "Lean ran out of time"
    | _ => .limit "Lean ran out of memory or stack"

private def threaded (action : IO α) : IO α := do
  Posix.startThreads
  try action finally Posix.stopThreads

private def startClock (request : Frame) (key := "milliseconds") : IO Unit := do
  Posix.setDeadline (← request.get Nat key).toUInt32

private def answer (goal : Goal) (request : Frame) : IO Frame := do
  match ← request.get String "op" with
  | "judge" => Solution.judge goal request
  | "probe" => Solution.probe goal request
  | "confirm" => Confirm.run goal request
  | "fill" => Search.fill goal request
  | "refute" => Search.refute goal request
  | "restate" => Subgoal.restate goal request
  | "suggest" => Suggest.run goal request
  | op => refuse s!"unknown operation {op}"

/-- The operations that need no goal's context, and so fork straight from the imports. -/
private def onFiles : List (String × (Environment → Frame → IO Frame)) :=
  [("survey", Survey.run), ("rebuild", Survey.rebuild), ("statement", Statement.run)]

private def confined (request : Frame) (work : IO Frame) : IO Frame := do
  let child ← spawn fun channel => do
    startClock request
    Posix.limitGrowth (← request.get Nat "megabytes").toUInt32
    Posix.confineCandidate
    Posix.startThreads
    (← rejecting work).send channel
  let reply ← Frame.receive child.channel maxReplyBytes
  return reply.getD (← child.finish)

/-- Serves one goal, or the goals of one file in any order. -/
private def serveGoals (library : Environment) (first : Frame) (channel : Posix.Descriptor) :
    IO Unit := do
  Posix.confineGoal
  let furthest ← IO.mkRef (none : Option Goal)
  let «open» (request : Frame) : IO (Goal × Option Frame) := do
    if let some goal ← furthest.get then
      if goal.source == (← request.text 0) then return (goal, none)
    startClock request "context_milliseconds"
    threaded do
      if (← request.get String "op") == "admit" then Prod.map id some <$> Goal.admit library request
      else return (← Goal.reopen library request (← furthest.get), none)
  let mut next := some first
  while true do
    let some request := next | break
    let opened ← («open» request).toBaseIO
    Posix.setDeadline 0
    match opened with
    | .error error => (Frame.rejected (toString error)).send channel
    | .ok (goal, admission) =>
      furthest.modify fun known => known.filter (goal.contextEnd < ·.contextEnd) <|> some goal
      (← admission.getDM (confined request (answer goal request))).send channel
    next ← Frame.receive channel

/-- Fills the caches that every proof would otherwise fill for itself, after each fork. -/
private def warmUp (library : Environment) : IO Unit := threaded do
  discard <| elaborateFrom (← Point.start library `WarmUp #[] {}) (inputOf (include_str "WarmUp.txt"))

/-- Tells the host which process a new goal belongs in, when that is not this one. -/
private def redirect (ours : Header) (request : Frame) : IO (Option Frame) := do
  let (header, _) ← parseHeader (inputOf (← request.text 0))
  if header.text == ours.text then return none
  let missing ← header.imports.filterM fun i =>
    try return !(← (← findOLean i.module).pathExists) catch _ => return true
  return some <| .of [("outcome", "elsewhere"), ("header", header.text),
    ("missing", toJson (missing.map (toString ·.module)))]

def serve (header : Header) : IO Unit := do
  let library ← importForElaboration header
  Posix.stopThreads
  Posix.hideProcess
  let recent ← IO.mkRef (#[] : Array (String × Child))
  let served ← IO.mkRef 0
  Frame.serve fun request => do
    let op ← request.get String "op"
    let admitting := op == "admit"
    if admitting || (onFiles.lookup op).isSome then
      match ← (redirect header request).toBaseIO with
      | .ok none => pure ()
      | .ok (some reply) => return reply
      | .error error => return .rejected s!"the goal does not compile: {error}"
    -- One file, or one check, would never earn back the time that this takes.
    if (← served.modifyGet fun n => (n, n + 1)) == 2 then
      warmUp library
      (← recent.swap #[]).forM (discard ·.2.finish)
    if let some run := onFiles.lookup op then return ← confined request (run library request)
    let key ← request.get String "key"
    let (same, others) := (← recent.get).partition (·.1 == key)
    let mut others := others
    let mut warm := same[0]?.map (·.2)
    if let some child := warm then
      if admitting || !(← (request.send child.channel).toBaseIO).toBool then
        discard child.finish
        warm := none
    if others.size == goalsKept then
      discard <| others[0]?.mapM (·.2.finish)
      others := others.extract 1
    let child ← warm.getDM (spawn (serveGoals library request))
    let reply ← Frame.receive child.channel
    recent.set (if reply.isSome then others.push (key, child) else others)
    reply.getDM child.finish

end Checker.Elaborator
