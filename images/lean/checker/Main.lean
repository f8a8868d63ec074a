import Checker.Elaborator
import Checker.Replayer

open Checker

/-- `potluck-lean elaborate|replay HEADER` serves the goals whose files begin with `HEADER`. -/
def main (arguments : List String) : IO Unit := do
  let [role, header] := arguments | refuse "usage: potluck-lean elaborate|replay HEADER"
  Lean.searchPathRef.set (System.SearchPath.parse ((← IO.getEnv "LEAN_PATH").getD ""))
  let (header, _) ← Compat.parseHeader (inputOf header)
  if role == "replay" then Replayer.serve header else Elaborator.serve header
  Posix.exit
